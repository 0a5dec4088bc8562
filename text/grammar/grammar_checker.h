#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/grammar_source.h"
#include "text/grammar/token_texts.h"

// Validates a request's constraint in the frontend, so that compiling it in the engine cannot fail.

namespace infer_dist::text {

struct CheckedGrammar {
  std::shared_ptr<const std::string> packed;  // what GrammarCompiler::start takes
  int64_t compiled_bytes = 0;                 // estimated memory once compiled, without states and masks
  std::vector<int32_t> marker_tokens;
};

// If a grammar passes the check, any GrammarCompiler with the same tokenizer and vocabulary size can compile
// it, and its mask is never empty. Thread-safe. The tokenizer must outlive it.
class GrammarChecker {
 public:
  GrammarChecker(const Tokenizer& tokenizer, int32_t vocabulary_size)
      : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size) {}

  // Throws GrammarError. The stop tokens must be in the vocabulary.
  CheckedGrammar check(const GrammarSource& source, std::span<const int32_t> stop_tokens);

 private:
  void check_tokens(std::span<const int32_t> markers, std::span<const int32_t> stop_tokens) const;

  const Tokenizer& tokenizer_;
  int32_t vocabulary_size_;
  std::mutex mutex_;
  std::optional<TokenTexts> texts_;  // built on first use
  // The results of recent checks, since most jobs use only a few grammars. The keys point into the values.
  std::map<std::string_view, CheckedGrammar> recent_;
};

}  // namespace infer_dist::text
