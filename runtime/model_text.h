#pragma once

#include <optional>

#include "frontend/protocol/context.h"
#include "runtime/model_files.h"
#include "text/grammar/grammar_checker.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::runtime {

// Parses tokenizer.json. Returns nothing if the model has none, or if its weights are random and --tokenizer
// names none.
std::optional<text::Tokenizer> read_tokenizer(const ModelFiles& model);

// The text side of a model: its tokenizer, chat template and default sampling settings. `context` points at
// the other members, so the struct cannot be copied.
struct ModelText {
  std::optional<text::Tokenizer> tokenizer;
  std::optional<text::GrammarChecker> grammars;
  frontend::ModelContext context;

  ModelText(const ModelFiles& model, const RequestConfig& requests, bool reproducible);
  ModelText(const ModelText&) = delete;
  ModelText& operator=(const ModelText&) = delete;

  // Logs the defaults for requests, and any warnings about the tokenizer.
  void print_defaults() const;
};

}  // namespace infer_dist::runtime
