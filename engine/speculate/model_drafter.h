#pragma once

#include "engine/execute/engine.h"
#include "engine/speculate/drafter.h"

namespace infer_dist::engine {

// Drafts with a smaller model, which runs unsharded on this rank in an Engine of its own. Each round of
// drafts is a short new request to that engine. Its prefix cache holds what earlier rounds computed, so
// rejected drafts need no rollback.
//
// The draft model samples with the sequence's own settings and seed. Both models then add the same Gumbel
// noise to their logits, so they pick the same token about as often as their distributions overlap.
class ModelDrafter final : public Drafter {
 public:
  // `executor` runs the draft model. `vocabulary_size` is the target model's, for which `compiler` makes its
  // masks.
  ModelDrafter(Executor& executor, int32_t vocabulary_size, ConstraintCompiler* compiler);

  std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) override;
  int64_t capacity_tokens() const override;

 private:
  const EngineLimits& limits_;
  int32_t verified_vocabulary_;
  std::unique_ptr<dist::HostGroup> alone_;  // a group of just this rank
  Engine engine_;
};

}  // namespace infer_dist::engine
