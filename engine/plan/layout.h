#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/range.h"
#include "dist/mesh.h"
#include "models/model_spec.h"

namespace infer_dist::engine {

// The command-line flags that select a layout, such as "-tp 2 -pp 3 -dp 1".
std::string flags_of(const dist::Layout& layout);

// The values of -tp, -pp and -dp, where the user gave them.
struct LayoutFlags {
  std::optional<int32_t> tensor;
  std::optional<int32_t> stages;
  std::optional<int32_t> replicas;
};

// Completes the user's flags to a layout of exactly `ranks`, or throws an InputError.
// - With -tp, the ranks that the flags leave over become replicas. With only other flags, those ranks join
//   the tensor group.
// - With no flag, each node is a tensor group, and a replica spans as few nodes as `fits` accepts. If `fits`
//   accepts no such layout, all ranks form one tensor group.
dist::Layout choose_layout(const LayoutFlags& flags, int32_t ranks, int32_t ranks_on_node,
                           const std::function<bool(const dist::Layout&)>& fits);

// Every layout of `ranks` for which the model has enough heads and layers. Those with the most replicas come
// first, and among them those with the fewest stages.
std::vector<dist::Layout> layouts_of(const models::ModelSpec& spec, int32_t ranks);

// The layers that a stage runs, chosen so that the stages' costs are about equal. Every stage gets at least
// one layer, so more stages than layers are an InputError.
Range layers_of(std::span<const int64_t> layer_costs, dist::Stage stage);

}  // namespace infer_dist::engine
