#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/range.h"
#include "models/decoder_spec.h"

namespace infer_dist {

// How a job's ranks share the work.
struct Layout {
  int32_t tensor = 1;    // ranks that share each layer
  int32_t stages = 1;    // runs of layers, which a step passes in turn
  int32_t replicas = 1;  // copies of the model, each with requests of its own

  int32_t ranks() const { return tensor * stages * replicas; }
  bool operator==(const Layout&) const = default;
};

// "-tp 2 -pp 3 -dp 1"
std::string flags_of(const Layout& layout);

// The sizes that the user gave.
struct LayoutFlags {
  std::optional<int32_t> tensor;
  std::optional<int32_t> stages;
  std::optional<int32_t> replicas;
};

// The replicas take the ranks that a given tensor size leaves; without one, the tensor size does. With no
// flag at all, a tensor group is a node, and a replica is as few nodes as `fits` accepts; if it accepts
// none, all ranks are one tensor group. Sizes whose product cannot be `ranks` are an InputError.
Layout choose_layout(const LayoutFlags& flags, int32_t ranks, int32_t ranks_on_node,
                     const std::function<bool(const Layout&)>& fits);

// Those that the model has heads and layers for: the most replicas first, and then the fewest stages.
std::vector<Layout> layouts_of(const DecoderSpec& spec, int32_t ranks);

// A rank's place in a pipeline.
struct Stage {
  int32_t index = 0;
  int32_t count = 1;
};

// At least one layer. The last stage also runs the head, so it gets fewer by the head's size. More stages
// than layers are an InputError.
Range layers_of(const DecoderSpec& spec, Stage stage);

}  // namespace infer_dist
