#pragma once

#include <optional>

#include "runtime/model_text.h"
#include "text/grammar/grammar_compiler.h"

namespace infer_dist::runtime {

// Compiles grammars for a replica's scheduler. That needs the tokenizer, which only rank 0 parses at
// start-up. Another replica's first rank parses its own at the first grammar, so jobs without grammars never
// pay for it.
class ReplicaCompiler final : public ConstraintCompiler {
 public:
  // `tokenizer` is null on a rank that has none yet.
  ReplicaCompiler(const ModelFiles& model, const text::Tokenizer* tokenizer)
      : model_(model), tokenizer_(tokenizer) {}

  std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                         std::span<const int32_t> stop_tokens) override {
    if (tokenizer_ == nullptr) tokenizer_ = &own_tokenizer_.emplace(read_tokenizer(model_).value());
    if (!compiler_) compiler_.emplace(*tokenizer_, model_.spec.vocabulary);
    return compiler_->start(grammar, stop_tokens);
  }

 private:
  const ModelFiles& model_;
  const text::Tokenizer* tokenizer_;
  std::optional<text::Tokenizer> own_tokenizer_;
  std::optional<text::GrammarCompiler> compiler_;
};

}  // namespace infer_dist::runtime
