#pragma once

#include <optional>

#include "frontend/protocol/context.h"
#include "runtime/model_files.h"
#include "text/grammar/grammar_checker.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist {

// Parses tokenizer.json. Returns nothing if the model has none, or if its weights are random.
std::optional<Tokenizer> read_tokenizer(const ModelFiles& model);

// The text side of a model: its tokenizer, chat template and default sampling settings. `context` points at
// the other members, so the struct cannot be copied.
struct ModelText {
  std::optional<Tokenizer> tokenizer;
  std::optional<GrammarChecker> grammars;
  ModelContext context;

  ModelText(const ModelFiles& model, const RequestConfig& requests, bool reproducible);
  ModelText(const ModelText&) = delete;
  ModelText& operator=(const ModelText&) = delete;

  // Logs the defaults for requests, and any warnings about the tokenizer.
  void print_defaults() const;
};

}  // namespace infer_dist
