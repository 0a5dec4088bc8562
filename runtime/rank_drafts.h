#pragma once

#include "engine/speculate/model_drafter.h"
#include "engine/speculate/prompt_lookup.h"
#include "engine/speculate/speculation.h"
#include "runtime/model_files.h"

namespace infer_dist {

// Where a replica's first rank gets its drafts: from prompt lookup, or from a model that it holds.
class RankDrafts {
 public:
  // `draft_plan` is set if the config has a model. The other arguments must outlive it.
  RankDrafts(const SpeculativeConfig& config, const RankPlan& verifier, std::optional<RankPlan> draft_plan,
             bool on_gpu);

  // A line for the start-up summary.
  std::string describe(const ModelFiles& model) const;
  // Only with a plan.
  void load(const Checkpoint& weights, Backend& backend, Execution execution, int threads);

  Speculation& start(ConstraintCompiler* compiler);

 private:
  const RankPlan& verifier_;
  SpeculationSettings settings_;
  PromptLookup lookup_;
  std::optional<RankPlan> plan_;
  std::optional<Executor> executor_;
  std::optional<ModelDrafter> model_;
  std::optional<Speculation> speculation_;
};

}  // namespace infer_dist
