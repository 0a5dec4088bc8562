#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "text/grammar/grammar_source.h"
#include "text/grammar/token_texts.h"

namespace infer_dist {

// The frontend's side: what passes here starts on any GrammarCompiler of the same tokenizer and size, and
// never leaves a sequence without a token. Several threads may use it. The tokenizer must outlive it.
class GrammarChecker {
 public:
  GrammarChecker(const Tokenizer& tokenizer, int32_t vocabulary_size)
      : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size) {}

  // Returns the packed source, or throws GrammarError. The stop tokens are in the vocabulary.
  std::shared_ptr<const std::string> check(const GrammarSource& source, std::span<const int32_t> stop_tokens);

 private:
  void check_tokens(const GrammarSource::Settings& settings, std::span<const int32_t> stop_tokens) const;

  const Tokenizer& tokenizer_;
  int32_t vocabulary_size_;
  std::mutex mutex_;
  std::optional<TokenTexts> texts_;  // made when it is needed
  // Most jobs have a few grammars, which are compiled once and shared.
  std::map<std::string_view, std::shared_ptr<const std::string>> recent_;
};

}  // namespace infer_dist
