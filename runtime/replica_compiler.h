#pragma once

#include <optional>

#include "runtime/model_text.h"
#include "text/grammar/grammar_compiler.h"

namespace infer_dist {

// The constraints of one rank. Only a replica's first rank is ever asked, and only in a job that has
// constraints, so a rank without the frontend's tokenizer parses its own then.
class ReplicaCompiler final : public ConstraintCompiler {
 public:
  // `tokenizer` may be null.
  ReplicaCompiler(const Options& options, const ModelFiles& model, const Tokenizer* tokenizer)
      : options_(options), model_(model), tokenizer_(tokenizer) {}

  std::unique_ptr<TokenConstraint> start(std::string_view grammar,
                                         std::span<const int32_t> stop_tokens) override {
    if (tokenizer_ == nullptr) tokenizer_ = &own_tokenizer_.emplace(read_tokenizer(options_, model_).value());
    if (!compiler_) compiler_.emplace(*tokenizer_, model_.spec.vocabulary);
    return compiler_->start(grammar, stop_tokens);
  }

 private:
  const Options& options_;
  const ModelFiles& model_;
  const Tokenizer* tokenizer_;
  std::optional<Tokenizer> own_tokenizer_;
  std::optional<GrammarCompiler> compiler_;
};

}  // namespace infer_dist
