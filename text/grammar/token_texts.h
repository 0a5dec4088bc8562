#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {

// The bytes that each token of the vocabulary adds to a constrained output. The tokenizer must outlive it.
class TokenTexts {
 public:
  TokenTexts(const Tokenizer& tokenizer, int32_t vocabulary_size);

  int32_t size() const { return static_cast<int32_t>(texts_.size()); }
  const Alphabet& alphabet() const { return alphabet_; }
  // Empty for a token that is never allowed as text: a special token, an id that the tokenizer lacks, or a
  // token with a byte outside the alphabet.
  const std::string& operator[](int32_t token) const { return texts_[token]; }
  // The token's text at the start of an output, where the decoder may strip a leading space. Returns nullopt
  // if the token may not start an output. Unlike with operator[], an empty text is an allowed token: one that
  // the decoder strips to nothing.
  std::optional<std::string> as_first(int32_t token) const;

 private:
  const Tokenizer& tokenizer_;
  std::vector<std::string> texts_;
  Alphabet alphabet_;
};

}  // namespace infer_dist::text
