#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace infer_dist {

class Tokenizer;
struct TurnMarkup;

// A rendered chat, which knows the request's text from the template's.
struct ChatPrompt {
  // The bytes [begin, end) came from the request's messages, tools or documents.
  struct UntrustedSpan {
    size_t begin;
    size_t end;
    bool is_reply;  // an assistant's content or reasoning
  };

  std::string text;
  std::vector<UntrustedSpan> untrusted;
  const TurnMarkup* markup = nullptr;  // in the ChatTemplate
};

struct ChatTokens {
  std::vector<int32_t> ids;
  bool left_token_as_text = false;  // the request spells a token, which was left as text
};

// Tokenises a prompt so that the request's text cannot forge a turn. In quotes, the tokens that open or close
// turns stay text, and so do all other special tokens, except in an assistant's reply, which may have the
// model's own markup for reasoning. Throws InputError as Tokenizer::encode does.
ChatTokens encode_chat(const ChatPrompt& prompt, const Tokenizer& tokenizer, bool add_special_tokens);

}  // namespace infer_dist
