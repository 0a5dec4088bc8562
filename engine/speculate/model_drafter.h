#pragma once

#include "engine/execute/engine.h"
#include "engine/speculate/drafter.h"

namespace infer_dist {

// Drafts with a smaller model, which has an engine of its own on this rank alone. Each asked is a short
// request to it, and its prefix cache holds what earlier ones have computed, so it has nothing to roll back.
//
// It samples with the sequence's settings and seed. Both models then add the same noise to their logits, and
// agree about as often as their distributions overlap.
class ModelDrafter final : public Drafter {
 public:
  // `vocabulary_size` is that of the model that verifies, for which `compiler` makes its masks.
  ModelDrafter(Executor& executor, int32_t vocabulary_size, ConstraintCompiler* compiler);

  std::vector<std::vector<int32_t>> draft(std::span<const DraftRequest> requests) override;
  int64_t capacity_tokens() const override;

 private:
  const EngineLimits& limits_;
  int32_t verified_vocabulary_;
  std::unique_ptr<HostGroup> alone_;
  Engine engine_;
};

}  // namespace infer_dist
