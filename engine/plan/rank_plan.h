#pragma once

#include <optional>

#include "core/passes/fuse.h"
#include "core/passes/plan_memory.h"
#include "core/passes/shard.h"
#include "core/program/backend.h"
#include "engine/plan/layout.h"
#include "engine/plan/limits.h"
#include "models/decoder.h"

namespace infer_dist {

struct PlanSettings {
  DType activations = DType::float32;  // and the cache, unless that is in e4m3
  bool float8_cache = false;
  std::optional<DType> matrices;          // unset: as stored
  std::optional<int32_t> context_length;  // unset: the model's, or as much of it as the cache holds
  int32_t max_tokens = 512;
  int32_t max_sequences = 64;
  std::optional<int32_t> pages;  // for each cache group; unset: as many as fit and can be used
  int32_t steps_in_flight = 1;   // a pipeline has at least one for each stage
  bool prefix_caching = true;
  // Layers gather instead of summing, and the context is never cut. The kernels need `fixed_order` too.
  bool reproducible = false;
  bool isolated = false;  // the first rank runs without the others; see core/passes/isolate.h
  std::span<const Fusion> fusions = all_fusions();
};

// What a rank will run and the memory that it takes, worked out without touching the device.
class RankPlan {
 public:
  // Builds, partitions, fuses and sorts the graph, and plans all memory but the cache.
  RankPlan(const ModelSpec& spec, const WeightSource* stored, const PlanSettings& settings,
           const TensorParallel& parallel, const Backend& backend, Stage stage = {});
  // For a device that is not at hand.
  RankPlan(const ModelSpec& spec, const WeightSource* stored, const PlanSettings& settings,
           const TensorParallel& parallel, WorkspaceBytes workspace_bytes, Stage stage);

  // How many pages this rank can have within `budget` bytes in all. When the model and a useful cache do
  // not fit, the InputError says what would help.
  int32_t affordable_pages(int64_t budget) const;
  // With the least that any rank affords. It completes the plan.
  void set_pages(int32_t pages);

  const PlanSettings& settings() const { return settings_; }
  const WorkspaceBytes& workspace_bytes() const { return workspace_bytes_; }
  const Graph& graph() const { return graph_; }
  const std::vector<NodeId>& order() const { return order_; }
  const MemoryPlan& memory() const { return memory_; }
  const EngineLimits& limits() const { return limits_; }
  // The layers of this rank's pipeline stage.
  Range layers() const { return layers_; }
  // The first attention node of each plan on this rank; the others have its shape.
  std::vector<const Node*> planned_attentions() const;

  int64_t weight_bytes() const { return memory_.bytes(Arena::weights); }
  int64_t activation_bytes() const;
  int64_t cache_bytes() const { return memory_.bytes(Arena::cache); }
  int64_t total_bytes() const { return weight_bytes() + activation_bytes() + cache_bytes(); }

 private:
  MemoryPlan plan_with(int32_t pages) const;

  PlanSettings settings_;
  WorkspaceBytes workspace_bytes_;
  EngineLimits limits_;
  Range layers_;
  Graph graph_;
  std::vector<NodeId> order_;
  MemoryPlan memory_;
  int64_t page_bytes_ = 0;  // of one page
};

}  // namespace infer_dist
