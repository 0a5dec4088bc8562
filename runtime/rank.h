#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "dist/nccl_group.h"
#include "engine/execute/saved_weights.h"
#include "engine/profile/step_profile.h"
#include "engine/route/mesh_engine.h"
#include "runtime/placement/device.h"
#include "runtime/placement/layout_choice.h"
#include "runtime/placement/placement.h"
#include "runtime/rank_drafts.h"

namespace infer_dist::runtime {

// One rank's device, NCCL groups, shard of the model and executor. The constructor, `load` and `profile` are
// collective: all ranks must call them together.
class Rank {
 public:
  // Chooses the layout, plans the memory, and prints the start-up summary. A model that does not fit is
  // refused here. The arguments must outlive the Rank.
  Rank(dist::HostGroup& world, const RuntimeConfig& config, const Placement& placement,
       const ModelFiles& model);

  // Loads the weights, and meanwhile binds the kernels and captures the CUDA Graphs.
  void load();

  // The next five are collective too, and must not be called while the engine runs steps. A refusal is a
  // SharedFailure, and changes nothing.

  // What to load from `other` for each weight. Refuses a model that would need another program.
  std::vector<WeightSpec> weights_from(const ModelFiles& other);
  // Overwrites the weights, so the captured graphs stay valid. After a failure, their values are undefined.
  void replace_weights(const ModelFiles& other, const std::vector<WeightSpec>& specs);
  // Copies the weights to host memory. A draft model's are always copied, and the others if `all` is set.
  void save_weights(bool all);
  // Frees the weights, the KV cache, the activations and the captured graphs. Destroy the engine first.
  void release_memory();
  // Allocates and captures again, and restores the saved weights.
  void reclaim_memory();

  // Call it after `load`. The Rank and `compiler` must outlive the engine.
  std::unique_ptr<engine::MeshEngine> start_engine(ConstraintCompiler& compiler);

  // Times one step op by op; see `profile_step`. The engine must have shut down.
  engine::StepProfile profile(const engine::Step& step);

  const dist::Layout& layout() const { return layout_; }
  const engine::RankPlan& plan() const { return *plan_; }
  const engine::EngineLimits& limits() const { return plan_->limits(); }
  engine::Executor& executor() { return *executor_; }

 private:
  std::unique_ptr<engine::RankPlan> plan_for(const ModelFiles& model) const;
  engine::Execution execution() const;
  // The threads that load or copy weights.
  int weight_threads() const { return std::max(placement_.threads, 2); }
  void start_executor();
  // The bytes that this rank may use, given what is free now.
  int64_t memory_budget() const;
  int64_t largest_cache() const;
  // Collective. The result's budget is the minimum of `memory_budget` over all ranks, minus `held_back`
  // bytes.
  JobMemory job_memory(int64_t held_back);
  // Sets up speculative decoding, and returns the bytes that a draft model takes out of `budget`.
  int64_t plan_drafts(int64_t budget);
  // The KV cache pages that every rank can afford.
  int32_t agree_on_pages();
  void print_summary() const;
  // The collectives' arena as an NCCL window. Empty without --nccl-symmetric-memory, or if NCCL refuses.
  Buffer symmetric_arena() const;

  dist::HostGroup& world_;
  const RuntimeConfig& config_;
  const Placement& placement_;
  const ModelFiles& model_;
  engine::PlanSettings settings_;
  // The order matters: each member uses those before it, and NCCL requires that CUDA Graphs are destroyed
  // before the communicator that they captured.
  RankDevice device_;
  dist::Layout layout_;
  std::optional<dist::Mesh> mesh_;
  std::unique_ptr<dist::NcclGroup> tensor_nccl_;  // null on the CPU, and in a group of one
  std::unique_ptr<dist::NcclGroup> pipeline_nccl_;
  std::unique_ptr<engine::RankPlan> plan_;
  std::unique_ptr<engine::Executor> executor_;
  std::optional<engine::SavedWeights> saved_weights_;
  std::optional<RankDrafts> drafts_;  // only on a replica's first rank
};

}  // namespace infer_dist::runtime
