#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/tokenizer.h"

namespace infer_dist {

// Turns a stream of tokens into text, in constant time a token. The tokenizer must outlive it.
class IncrementalDecoder {
 public:
  // The prompt is only context: after one, a first word keeps the space before it. A character that
  // the prompt leaves unfinished belongs to the output.
  IncrementalDecoder(const Tokenizer& tokenizer, std::span<const int32_t> prompt, bool skip_special_tokens);

  // The text that `token` completes, as valid UTF-8. Empty while a character is unfinished.
  std::string push(int32_t token);
  // What is left at the end: U+FFFD for an unfinished character.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
};

}  // namespace infer_dist
