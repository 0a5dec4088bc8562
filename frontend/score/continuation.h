#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_tokens.h"

namespace infer_dist::frontend {

// The tokens of a prompt with a text appended: the prompt's first `kept` tokens, and then `tokens`.
struct Continuation {
  int64_t kept = 0;
  std::vector<int32_t> tokens;
};

// Tokenises texts as if each stood in one string with a prompt. That can change the prompt's last tokens:
// "Answer: " ends in a token for the space, but "Answer: yes" in one for " yes".
//
// Only the end of the prompt is tokenised again, so that many choices after a long prompt stay cheap.
class ContinuationEncoder {
 public:
  // With a chat's `markup`, a text is an assistant's reply, in which turn markers stay plain text. The
  // arguments must outlive the encoder.
  ContinuationEncoder(const text::Tokenizer& tokenizer, std::span<const int32_t> prompt,
                      const text::TurnMarkup* markup);

  // Throws InputError if the text cannot be tokenised, or merges with tokens that the tokenizer would not
  // give.
  Continuation encode(std::string_view appended);

 private:
  // The end of the prompt, decoded and tokenised again. The cut can change its first tokens.
  struct Tail {
    std::string text;
    std::vector<int32_t> tokens;
    int64_t matching = 0;  // how many of its last tokens equal the prompt's
  };

  Tail tail_of(size_t tokens) const;
  Tail find_long_tail() const;
  // Returns nothing unless `margin` matching tokens precede the first one that the text changes.
  std::optional<Continuation> encode_after(const Tail& tail, std::string_view appended, int64_t margin) const;

  const text::Tokenizer& tokenizer_;
  std::span<const int32_t> prompt_;
  const text::TurnMarkup* markup_;
  Tail short_tail_;
  std::optional<Tail> long_tail_;
};

}  // namespace infer_dist::frontend
