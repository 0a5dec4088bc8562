#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Tokenises a rendered chat so that special tokens in the request's text cannot inject a turn.

namespace infer_dist::text {

class Tokenizer;
struct TurnMarkup;

// A rendered chat, with a record of which bytes came from the request and which from the template.
struct ChatPrompt {
  // The bytes [begin, end) came from the request's messages, tools or documents.
  struct UntrustedSpan {
    size_t begin;
    size_t end;
    bool is_reply;  // it is an assistant's content or reasoning
  };

  std::string text;
  std::vector<UntrustedSpan> untrusted;
  const TurnMarkup* markup = nullptr;  // owned by the ChatTemplate
};

struct ChatTokens {
  std::vector<int32_t> ids;
  bool left_token_as_text = false;  // the request contained an added token that was left as plain text
};

// In untrusted spans, tokens that open or close a turn are tokenised as plain text. So are all other special
// tokens, except in an assistant's reply, which may hold the model's own reasoning markers. Throws InputError
// as Tokenizer::encode does.
ChatTokens encode_chat(const ChatPrompt& prompt, const Tokenizer& tokenizer, bool add_special_tokens);

}  // namespace infer_dist::text
