#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace infer_dist {

// Turns a stream of tokens into text, in constant time a token. The tokenizer must outlive it.
// The pieces add up to Tokenizer::decode, but for one case: where a run of byte-fallback tokens is not
// valid UTF-8, decode replaces all of the run, and this only the stray bytes.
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
  // Turns all but the last `kept` of the pending bytes into text.
  std::string release(size_t kept);

  const Tokenizer::Parts* parts_;
  bool skip_special_tokens_;
  bool at_first_token_ = true;
  int32_t strip_allowance_;
  std::string pending_;
};

}  // namespace infer_dist
