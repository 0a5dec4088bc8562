#pragma once

#include <functional>
#include <memory>

#include "dist/nccl_group.h"
#include "engine/engine.h"
#include "engine/step_profile.h"
#include "launcher/model_files.h"
#include "launcher/placement.h"

namespace infer_dist {

// What the flags and the device make of a model's sizes and types.
PlanSettings plan_settings(const Options& options, const DecoderSpec& spec, bool on_gpu);

// The bytes that a rank may plan with.
int64_t gpu_budget(const Options& options, int64_t free_bytes, int64_t total_bytes, int32_t ranks_on_gpu);

// "bfloat16", or "float32 with bfloat16 weights".
std::string describe_precision(const PlanSettings& settings);

// One rank's device, its share of the model and its program. All ranks call each method together.
class Rank {
 public:
  // Plans the memory, and prints the start-up summary. A model that does not fit is refused here.
  Rank(Communicator& world, const Options& options, const Placement& placement, const ModelFiles& model);

  // Loads the weights, and meanwhile binds the kernels and captures the graphs.
  void load();

  // Runs `drive` on the first rank, and its steps on all of them. An InputError from it is thrown on all
  // ranks as a SharedFailure.
  void serve(const std::function<void(Engine&)>& drive);

  // After `serve`; see `profile_step`.
  StepProfile profile(const Step& step);

  const RankPlan& plan() const { return *plan_; }
  const EngineLimits& limits() const { return plan_->limits(); }
  Executor& executor() { return *executor_; }

 private:
  int64_t memory_budget() const;
  void print_summary() const;
  // Empty unless it was asked for and NCCL agrees.
  Buffer symmetric_arena() const;

  Communicator& world_;
  const Options& options_;
  const Placement& placement_;
  const ModelFiles& model_;
  PlanSettings settings_;
  // Each needs those before it, and graphs must be destroyed before their communicator.
  std::unique_ptr<Backend> backend_;
  CudaBackend* cuda_ = nullptr;  // the same, on a GPU
  std::unique_ptr<NcclGroup> nccl_;
  std::unique_ptr<RankPlan> plan_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace infer_dist
