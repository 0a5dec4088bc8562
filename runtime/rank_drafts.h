#pragma once

#include "engine/execute/saved_weights.h"
#include "engine/speculate/model_drafter.h"
#include "engine/speculate/prompt_lookup.h"
#include "engine/speculate/speculation.h"
#include "runtime/model_files.h"

namespace infer_dist::runtime {

// Speculative decoding on a replica's first rank. Drafts come from prompt lookup, or from a draft model that
// this rank holds whole.
class RankDrafts {
 public:
  // `verifier` is the target model's plan, and must outlive this. `draft_plan` is set if the config names a
  // draft model.
  RankDrafts(const SpeculativeConfig& config, const engine::RankPlan& verifier,
             std::optional<engine::RankPlan> draft_plan, bool on_gpu);

  // A line for the start-up summary.
  std::string describe(const ModelFiles& model) const;
  // Loads the draft model's weights. Call it only if there is a draft model.
  void load(const weights::Checkpoint& weights, Backend& backend, engine::Execution execution, int threads);

  // These do for a draft model what Rank's methods of the same names do, and nothing without one.
  void save_weights(Backend& backend, int threads);
  void release_memory();
  void reclaim_memory(Backend& backend, engine::Execution execution, int threads);

  // Makes the object that the scheduler asks for drafts. It lives until the next call, or `release_memory`.
  engine::Speculation& start(ConstraintCompiler* compiler);

 private:
  const engine::RankPlan& verifier_;
  engine::SpeculationSettings settings_;
  engine::PromptLookup lookup_;
  std::optional<engine::RankPlan> plan_;
  std::optional<engine::Executor> executor_;
  std::optional<engine::SavedWeights> saved_weights_;
  std::optional<engine::ModelDrafter> model_;
  std::optional<engine::Speculation> speculation_;
};

}  // namespace infer_dist::runtime
