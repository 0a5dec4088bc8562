#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {

// The streaming detokeniser, which takes constant time per token. The tokenizer must outlive it. The pieces
// add up to Tokenizer::decode, with one exception: if a run of byte-fallback tokens is invalid UTF-8,
// `decode` replaces the whole run, and this class only the stray bytes.
class IncrementalDecoder {
 public:
  // The prompt produces no text, but gives context: after a prompt, the first word keeps its leading space. A
  // character that the prompt leaves unfinished belongs to the output.
  IncrementalDecoder(const Tokenizer& tokenizer, std::span<const int32_t> prompt, bool skip_special_tokens);

  // Returns the text that `token` completes, as valid UTF-8. It is empty while a character is unfinished.
  std::string push(int32_t token);
  // Flushes the decoder at the end. An unfinished character becomes U+FFFD.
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

}  // namespace infer_dist::text
