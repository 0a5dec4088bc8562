// The methods of Rank that replace the weights, and that give the device's memory back.

#include <utility>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "engine/plan/same_program.h"
#include "runtime/placement/host_resources.h"
#include "runtime/rank.h"
#include "weights/loader/loader.h"

namespace infer_dist::runtime {

std::vector<WeightSpec> Rank::weights_from(const ModelFiles& other) {
  std::vector<WeightSpec> specs;
  dist::run_together(world_, [&] {
    try {
      const std::unique_ptr<engine::RankPlan> plan = plan_for(other);
      engine::require_same_program(*plan_, *plan);
      // In the order of Program::weight_targets.
      for (ValueId id = 0; id < plan->graph().value_count(); ++id) {
        const Value& value = plan->graph().value(id);
        if (value.storage == Storage::weight && plan_->memory().values[id].bytes > 0)
          specs.push_back(value.weight);
      }
      weights::check_weights(other.weights(), specs);
    } catch (const InputError& error) {
      throw InputError("{} cannot replace the weights: {}", other.given_name, error.what());
    }
  });
  return specs;
}

void Rank::replace_weights(const ModelFiles& other, const std::vector<WeightSpec>& specs) {
  Progress progress("loading", world_.rank() == 0 ? stderr : nullptr);
  dist::run_together(world_, [&] {
    std::vector<WeightTarget> targets = executor_->weight_targets();
    for (size_t index = 0; index < targets.size(); ++index) targets[index].spec = specs.at(index);
    weights::WeightLoading(other.weights(), targets, *device_.backend, weight_threads(), progress).finish();
  });
}

void Rank::save_weights(bool all) {
  saved_weights_.reset();
  // Linux would grant the memory, and then kill the process while it is being filled.
  dist::run_together(world_, [&] {
    const int64_t available = available_host_bytes() / placement_.node_size;
    if (all && plan_->weight_bytes() > available) {
      throw InputError("the weights take {}, but a rank has only {} of host memory; sleep at level 2 instead",
                       format_bytes(plan_->weight_bytes()), format_bytes(available));
    }
  });
  std::optional<engine::SavedWeights> saved;
  dist::run_together(world_, [&] {
    if (all) saved.emplace(*executor_, *device_.backend, weight_threads());
    if (drafts_) drafts_->save_weights(*device_.backend, weight_threads());
  });
  saved_weights_ = std::move(saved);
}

void Rank::release_memory() {
  if (drafts_) drafts_->release_memory();
  executor_.reset();
}

void Rank::reclaim_memory() {
  if (placement_.gpu) kernels::start_cuda_device(placement_.gpu->ordinal);
  Buffer collectives = symmetric_arena();
  try {
    dist::run_together(world_, [&] {
      executor_ =
          std::make_unique<engine::Executor>(*plan_, *device_.backend, execution(), std::move(collectives));
      if (saved_weights_) saved_weights_->restore(*executor_, *device_.backend, weight_threads());
      if (drafts_) drafts_->reclaim_memory(*device_.backend, execution(), weight_threads());
    });
  } catch (const dist::SharedFailure&) {
    release_memory();
    throw;
  }
  start_executor();
  saved_weights_.reset();
}

}  // namespace infer_dist::runtime
