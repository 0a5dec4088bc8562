#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist {

// What a model's tokens add to a constrained text. The tokenizer must outlive it.
class TokenTexts {
 public:
  TokenTexts(const Tokenizer& tokenizer, int32_t vocabulary_size);

  int32_t size() const { return static_cast<int32_t>(texts_.size()); }
  const Alphabet& alphabet() const { return alphabet_; }
  // Empty for a token that is never allowed as text: a special one, one that the tokenizer lacks, and one
  // with a byte outside the alphabet.
  const std::string& operator[](int32_t token) const { return texts_[token]; }
  // The same where nothing has been decoded yet. A token may then have an empty text, and be allowed.
  std::optional<std::string> as_first(int32_t token) const;

 private:
  const Tokenizer& tokenizer_;
  std::vector<std::string> texts_;
  Alphabet alphabet_;
};

}  // namespace infer_dist
