#pragma once

#include "engine/speculate/model_drafter.h"
#include "engine/speculate/prompt_lookup.h"
#include "engine/speculate/speculation.h"
#include "runtime/model_files.h"

namespace infer_dist {

// Speculative decoding on a replica's first rank. Drafts come from prompt lookup, or from a draft model that
// this rank holds whole.
class RankDrafts {
 public:
  // `verifier` is the target model's plan, and must outlive this. `draft_plan` is set if the config names a
  // draft model.
  RankDrafts(const SpeculativeConfig& config, const RankPlan& verifier, std::optional<RankPlan> draft_plan,
             bool on_gpu);

  // A line for the start-up summary.
  std::string describe(const ModelFiles& model) const;
  // Loads the draft model's weights. Call it only if there is a draft model.
  void load(const Checkpoint& weights, Backend& backend, Execution execution, int threads);

  // Makes the object that the scheduler asks for drafts. It lives as long as this one.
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
