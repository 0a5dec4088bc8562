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

namespace infer_dist {

struct CheckedGrammar {
  std::shared_ptr<const std::string> packed;  // for a GrammarCompiler
  int64_t compiled_bytes = 0;  // about the memory that it takes there, without states and masks
  std::vector<int32_t> marker_tokens;
};

// The frontend's side: what passes here starts on any GrammarCompiler of the same tokenizer and size, and
// never leaves a sequence without a token. Several threads may use it. The tokenizer must outlive it.
class GrammarChecker {
 public:
  GrammarChecker(const Tokenizer& tokenizer, int32_t vocabulary_size)
      : tokenizer_(tokenizer), vocabulary_size_(vocabulary_size) {}

  // Throws GrammarError. The stop tokens are in the vocabulary.
  CheckedGrammar check(const GrammarSource& source, std::span<const int32_t> stop_tokens);

 private:
  void check_tokens(std::span<const int32_t> markers, std::span<const int32_t> stop_tokens) const;

  const Tokenizer& tokenizer_;
  int32_t vocabulary_size_;
  std::mutex mutex_;
  std::optional<TokenTexts> texts_;  // made when it is needed
  // Most jobs have a few grammars, which are compiled once and shared.
  std::map<std::string_view, CheckedGrammar> recent_;
};

}  // namespace infer_dist
