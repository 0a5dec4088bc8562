#pragma once

#include <cstdint>
#include <memory>

#include "core/program/token_constraint.h"

namespace infer_dist::text {

class GrammarCache;
class Tokenizer;

// The engine's side of structured output: makes a sequence's TokenConstraint from a grammar that
// GrammarChecker has packed. The first call builds tables over the whole vocabulary, so a job without
// constraints pays nothing. The tokenizer must outlive the compiler, and the compiler its constraints.
class GrammarCompiler : public ConstraintCompiler {
 public:
  static constexpr int64_t default_cache_bytes = 256 << 20;

  // `vocabulary_size` is the model's, which may be larger or smaller than the tokenizer's.
  GrammarCompiler(const Tokenizer& tokenizer, int32_t vocabulary_size,
                  int64_t cache_bytes = default_cache_bytes);
  ~GrammarCompiler() override;

  std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                         std::span<const int32_t> stop_tokens) override;
  int64_t cached_bytes() const;

 private:
  const Tokenizer& tokenizer_;
  int32_t vocabulary_size_;
  int64_t cache_bytes_;
  std::unique_ptr<GrammarCache> cache_;
};

}  // namespace infer_dist::text
