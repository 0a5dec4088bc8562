#include "frontend/score/continuation.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// The short tail nearly always does. The long one is for a cut inside a long word or number, whose tokens may
// then differ all the way to the joint.
constexpr size_t short_tail_tokens = 16;
constexpr int64_t short_tail_margin = 4;
constexpr size_t long_tail_tokens = 1024;

}  // namespace

ContinuationEncoder::ContinuationEncoder(const text::Tokenizer& tokenizer, std::span<const int32_t> prompt,
                                         const text::TurnMarkup* markup)
    : tokenizer_(tokenizer), prompt_(prompt), markup_(markup), short_tail_(tail_of(short_tail_tokens)) {}

ContinuationEncoder::Tail ContinuationEncoder::tail_of(size_t tokens) const {
  Tail tail{.text = tokenizer_.decode(prompt_.last(std::min(tokens, prompt_.size())), false)};
  tail.tokens = tokenizer_.encode(tail.text, false);
  const auto differs =
      std::mismatch(prompt_.rbegin(), prompt_.rend(), tail.tokens.rbegin(), tail.tokens.rend());
  tail.matching = differs.first - prompt_.rbegin();
  return tail;
}

std::optional<Continuation> ContinuationEncoder::encode_after(const Tail& tail, std::string_view appended,
                                                              int64_t margin) const {
  text::ChatPrompt joined{.text = std::string(tail.text).append(appended), .markup = markup_};
  if (markup_ != nullptr) joined.untrusted.push_back({tail.text.size(), joined.text.size(), true});
  std::vector<int32_t> tokens = text::encode_chat(joined, tokenizer_, false).ids;
  const auto [in_tail, in_joined] = std::ranges::mismatch(tail.tokens, tokens);
  const int64_t changed = tail.tokens.end() - in_tail;
  if (changed + margin > tail.matching) return std::nullopt;
  tokens.erase(tokens.begin(), in_joined);
  return Continuation{std::ssize(prompt_) - changed, std::move(tokens)};
}

// SentencePiece may add a space after a special token such as BOS, and decoding keeps that space, so such
// text does not tokenise back. What follows the last special token then does, since its first space is
// dropped.
ContinuationEncoder::Tail ContinuationEncoder::find_long_tail() const {
  const std::span<const int32_t> latest = prompt_.last(std::min(long_tail_tokens, prompt_.size()));
  const auto is_special = [&](int32_t token) { return tokenizer_.is_special(token); };
  const int64_t plain = std::find_if(latest.rbegin(), latest.rend(), is_special) - latest.rbegin();
  Tail tail = tail_of(plain);
  const bool is_exact = plain > 0 && tail.matching == plain && std::ssize(tail.tokens) == plain;
  return is_exact ? tail : tail_of(long_tail_tokens);
}

Continuation ContinuationEncoder::encode(std::string_view appended) {
  if (auto found = encode_after(short_tail_, appended, short_tail_margin)) return *std::move(found);
  if (!long_tail_) long_tail_ = find_long_tail();
  if (auto found = encode_after(*long_tail_, appended, 0)) return *std::move(found);
  throw InputError("it merges with the prompt's last tokens, which are not those of their own text");
}

}  // namespace infer_dist::frontend
