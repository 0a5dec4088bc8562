#pragma once

#include <optional>

#include "core/ops/attention.h"
#include "core/passes/fuse.h"
#include "core/passes/plan_memory.h"
#include "core/passes/shard.h"
#include "core/program/target.h"
#include "engine/plan/layout.h"
#include "engine/plan/limits.h"
#include "models/decoder.h"

namespace infer_dist::engine {

struct PlanSettings {
  DType activations = DType::float32;
  std::optional<DType> kv_dtype;          // the KV cache's dtype; unset: that of the activations
  std::optional<DType> matrices;          // the GEMM weights' dtype; unset: as stored
  std::optional<int32_t> context_length;  // unset: the model's, or as much of it as the cache holds
  int32_t max_tokens = 512;               // in a step
  int32_t max_sequences = 64;
  std::optional<int32_t> pages;  // for each cache group; unset: as many as fit and can be used
  int32_t steps_in_flight = 1;   // a pipeline gets at least one for each stage
  bool prefix_caching = true;
  // For --reproducible: all-gathers replace the layers' all-reduces, so that no sum crosses ranks, and the
  // context length never depends on the memory. The backend needs KernelOptions::fixed_order too.
  bool reproducible = false;
  bool isolated = false;  // the first rank runs without the others; see core/passes/isolate.h
  std::span<const Fusion> fusions = all_fusions();  // the fusions that are allowed; tests leave some out
};

// What one rank will run, and the memory that this takes. It is worked out without touching the device.
class RankPlan {
 public:
  // Runs all passes, and plans the memory with a cache of one page. `target` must outlive the plan.
  RankPlan(const models::ModelSpec& spec, const WeightSource* stored, const PlanSettings& settings,
           const TensorParallel& parallel, const Target& target, dist::Stage stage = {});

  // How many pages this rank can have within `budget` bytes in all. When the model and a useful cache do
  // not fit, the InputError says what would help.
  int32_t affordable_pages(int64_t budget) const;
  // Completes the plan. All ranks must pass the same number, the least that any of them can afford.
  void set_pages(int32_t pages);

  const PlanSettings& settings() const { return settings_; }
  const Target& target() const { return *target_; }
  const Graph& graph() const { return graph_; }
  const std::vector<NodeId>& order() const { return order_; }
  const MemoryPlan& memory() const { return memory_; }
  const EngineLimits& limits() const { return limits_; }
  // The layers of this rank's pipeline stage.
  Range layers() const { return layers_; }
  // One attention node for each attention plan among the graph's inputs. All nodes that share a plan have the
  // same shape.
  std::vector<NodeOf<op::Attention>> planned_attentions() const;

  int64_t weight_bytes() const { return memory_.bytes(Arena::weights); }
  int64_t activation_bytes() const;
  int64_t cache_bytes() const;
  int64_t total_bytes() const { return weight_bytes() + activation_bytes() + cache_bytes(); }

 private:
  MemoryPlan plan_with(int32_t pages) const;

  PlanSettings settings_;
  const Target* target_;
  EngineLimits limits_;
  Range layers_;
  Graph graph_;
  std::vector<NodeId> order_;
  MemoryPlan memory_;
  int64_t page_bytes_ = 0;  // the size of one page, summed over all cache tensors
};

}  // namespace infer_dist::engine
