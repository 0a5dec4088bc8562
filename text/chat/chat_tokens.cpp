#include "text/chat/chat_tokens.h"

#include <algorithm>

#include "text/chat/template_style.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::text {

ChatTokens encode_chat(const ChatPrompt& prompt, const Tokenizer& tokenizer, bool add_special_tokens) {
  ChatTokens tokens;
  UntrustedRanges untrusted;
  untrusted.ranges.reserve(prompt.untrusted.size());
  for (const ChatPrompt::UntrustedSpan& each : prompt.untrusted)
    untrusted.ranges.push_back({each.begin, each.end});
  untrusted.stays_text = [&](size_t range, std::string_view token, bool special) {
    const bool stays =
        (special && !prompt.untrusted[range].is_reply) || prompt.markup->has_token(token, special);
    tokens.left_token_as_text = tokens.left_token_as_text || stays;
    return stays;
  };
  std::vector<int32_t>& ids = tokens.ids = tokenizer.encode(prompt.text, add_special_tokens, untrusted);
  // Most templates write BOS themselves, so drop the duplicate.
  if (add_special_tokens && ids.size() > 1 && ids[0] == ids[1] &&
      std::ranges::count(tokenizer.added_before(), ids[0]) > 0) {
    ids.erase(ids.begin());
  }
  return tokens;
}

}  // namespace infer_dist::text
