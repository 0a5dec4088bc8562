#include "text/grammar/mask_builder.h"

#include <algorithm>
#include <map>

#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// The length of the prefix that may stand in a JSON string unescaped. It may end inside a UTF-8 character.
size_t plain_length(std::string_view text) {
  size_t valid = valid_utf8_length(text);
  if (valid + unfinished_utf8_length(text) == text.size()) valid = text.size();
  const auto breaks = [](uint8_t byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  return std::find_if(text.begin(), text.begin() + valid, breaks) - text.begin();
}

bool breaks_string(std::string_view text) {
  const size_t plain = plain_length(text);
  return plain < text.size() && (text[plain] == '"' || text[plain] == '\\');
}

TokenTrie make_token_trie(const TokenTexts& texts, bool (*is_wanted)(std::string_view)) {
  TokenTrie::Entries entries;
  for (int32_t token = 0; token < texts.size(); ++token) {
    if (is_wanted(texts[token])) entries.emplace_back(texts[token], token);
  }
  return TokenTrie(std::move(entries));
}

}  // namespace

MaskBuilder::MaskBuilder(const TokenTexts& texts)
    : texts_(texts),
      all_(make_token_trie(texts, [](std::string_view text) { return !text.empty(); })),
      breaking_(make_token_trie(texts, breaks_string)),
      plain_({{0, TokenMask((texts.size() + 31) / 32)}}) {
  std::map<int64_t, std::vector<int32_t>> by_characters;
  for (int32_t token = 0; token < texts.size(); ++token) {
    const std::string& text = texts[token];
    if (!text.empty() && plain_length(text) == text.size()) {
      by_characters[count_characters(text)].push_back(token);
    }
  }
  for (const auto& [characters, tokens] : by_characters) {
    plain_.push_back({characters, plain_.back().tokens});
    for (const int32_t token : tokens) allow_token(plain_.back().tokens, token);
  }
}

TokenMask MaskBuilder::after(Automaton& automaton, Automaton::State state) const {
  const auto [free_characters, rest] = automaton.split(state);
  TokenMask mask = (std::ranges::upper_bound(plain_, free_characters, {}, &Plain::characters) - 1)->tokens;
  if (free_characters > 0) breaking_.allow(automaton, state, mask);
  all_.allow(automaton, rest, mask);
  return mask;
}

TokenMask MaskBuilder::as_first(Automaton& automaton, Automaton::State state) {
  if (!first_) {
    TokenTrie::Entries entries;
    for (int32_t token = 0; token < texts_.size(); ++token) {
      if (std::optional<std::string> text = texts_.as_first(token)) entries.emplace_back(*text, token);
    }
    first_.emplace(std::move(entries));
  }
  TokenMask mask = plain_.front().tokens;
  first_->allow(automaton, state, mask);
  return mask;
}

const TokenTrie& MaskBuilder::comma_tokens(bool after_mark) {
  if (!commas_) {
    commas_ = make_token_trie(texts_, [](std::string_view text) { return text.find(',') != text.npos; });
    commas_after_mark_ = make_token_trie(texts_, [](std::string_view text) {
      return text.find(',', text.find_first_of("\"[{")) != text.npos;
    });
  }
  return after_mark ? *commas_after_mark_ : *commas_;
}

TokenMask MaskBuilder::every_token() const {
  TokenMask mask(plain_.front().tokens.size(), ~0U);
  mask.back() >>= 32 * mask.size() - texts_.size();
  return mask;
}

}  // namespace infer_dist::text
