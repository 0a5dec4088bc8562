#pragma once

#include <functional>
#include <memory>

#include "dist/nccl_group.h"
#include "engine/profile/step_profile.h"
#include "engine/route/serve.h"
#include "runtime/placement/layout_choice.h"
#include "runtime/placement/placement.h"
#include "runtime/rank_drafts.h"

namespace infer_dist {

// What the flags and the device make of a model's sizes and types.
PlanSettings plan_settings(const Options& options, const ModelSpec& spec, bool on_gpu);

// The bytes that a rank may plan with.
int64_t gpu_budget(const Options& options, int64_t free_bytes, int64_t total_bytes, int32_t ranks_on_gpu);

// "bfloat16", or "float32 with bfloat16 weights, fp8 KV cache". Job records hold it.
std::string describe_precision(const PlanSettings& settings, const ModelSpec& spec);

// The preemptions and drafts, at the end.
void print_engine_counts(const ServedCounts& counts, const Options& options);

// One rank's device, its share of the model and its program. All ranks call each method together.
class Rank {
 public:
  // Chooses the layout, plans the memory, and prints the start-up summary. A model that does not fit is
  // refused here.
  Rank(HostGroup& world, const Options& options, const Placement& placement, const ModelFiles& model);

  // Loads the weights, and meanwhile binds the kernels and captures the graphs.
  void load();

  // As in engine/route/serve.h, with the sums over replicas. An InputError from `drive` is thrown on all
  // ranks as a SharedFailure.
  ServedCounts serve(const std::function<void(Generator&)>& drive, ConstraintCompiler* compiler = nullptr);

  // After `serve`; see `profile_step`.
  StepProfile profile(const Step& step);

  const Layout& layout() const { return layout_; }
  const RankPlan& plan() const { return *plan_; }
  const EngineLimits& limits() const { return plan_->limits(); }
  Executor& executor() { return *executor_; }

 private:
  int64_t memory_budget() const;
  int64_t largest_cache() const;
  JobMemory job_memory(int64_t held_back);
  std::unique_ptr<NcclGroup> join_with_nccl(HostGroup& group);
  // Returns the bytes that they take.
  int64_t plan_drafts(int64_t budget);
  int32_t agree_on_pages();
  void print_summary() const;
  // Empty unless it was asked for and NCCL agrees.
  Buffer symmetric_arena() const;

  HostGroup& world_;
  const Options& options_;
  const Placement& placement_;
  const ModelFiles& model_;
  PlanSettings settings_;
  // Each needs those before it, and graphs must be destroyed before their communicator.
  std::unique_ptr<Backend> backend_;
  CudaBackend* cuda_ = nullptr;  // the same, on a GPU
  Layout layout_;
  std::optional<Mesh> mesh_;
  std::unique_ptr<NcclGroup> tensor_nccl_;  // null on the CPU, and in a group of one
  std::unique_ptr<NcclGroup> pipeline_nccl_;
  std::unique_ptr<RankPlan> plan_;
  std::unique_ptr<Executor> executor_;
  std::optional<RankDrafts> drafts_;  // on a replica's first rank
};

}  // namespace infer_dist
