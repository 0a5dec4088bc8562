#pragma once

#include <optional>

#include "frontend/protocol/context.h"
#include "runtime/model_files.h"
#include "text/grammar/grammar_checker.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist {

std::optional<Tokenizer> read_tokenizer(const Options& options, const ModelFiles& model);

// What requests need of a model's documents and of the flags. The context points at the other members.
struct ModelText {
  std::optional<Tokenizer> tokenizer;
  std::optional<GrammarChecker> grammars;
  ModelContext context;

  ModelText(const Options& options, const ModelFiles& model);
  ModelText(const ModelText&) = delete;
  ModelText& operator=(const ModelText&) = delete;

  void print_defaults() const;
};

}  // namespace infer_dist
