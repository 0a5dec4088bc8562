#include "text/tokenizer/added_tokens.h"

#include <fmt/core.h>

#include <algorithm>

#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// Unicode's White_Space property.
bool is_white_space(char32_t code_point) {
  constexpr std::u32string_view others = U" \u0085\u00A0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code_point >= '\t' && code_point <= '\r') || (code_point >= 0x2000 && code_point <= 0x200A) ||
         others.find(code_point) != std::u32string_view::npos;
}

std::string_view last_character_of(std::string_view text) {
  return text.substr(text.size() - last_character_length(text));
}

size_t skip_white_space(std::string_view text, size_t position) {
  while (position < text.size() && is_white_space(first_code_point(text.substr(position)))) {
    position += first_character_length(text.substr(position));
  }
  return position;
}

size_t skip_white_space_backwards(std::string_view text, size_t position, size_t limit) {
  while (position > limit) {
    const std::string_view character = last_character_of(text.substr(0, position));
    if (!is_white_space(first_code_point(character))) break;
    position -= character.size();
  }
  return std::max(position, limit);
}

}  // namespace

void AddedTokenFinder::add(const AddedToken& token) {
  if (token.spelling.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(token.spelling.front()));
  size_t node = 0;
  for (const char byte : token.spelling) {
    node = edges_.try_emplace(256 * node + static_cast<unsigned char>(byte), edges_.size() + 1).first->second;
  }
  tokens_.try_emplace(node, token);
}

const AddedToken* AddedTokenFinder::longest_at_start(std::string_view text) const {
  const AddedToken* longest = nullptr;
  size_t node = 0;
  for (const char byte : text) {
    const auto edge = edges_.find(256 * node + static_cast<unsigned char>(byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto token = tokens_.find(node); token != tokens_.end()) longest = &token->second;
  }
  return longest;
}

bool AddedTokenFinder::touches_word(std::string_view before, std::string_view after) const {
  std::string neighbours;
  if (!before.empty()) neighbours += last_character_of(before);
  if (!after.empty()) neighbours += after.substr(0, first_character_length(after));
  return !word_character_.find_all(neighbours).empty();
}

std::vector<AddedTokenFinder::Piece> AddedTokenFinder::split(
    std::string_view text, const std::function<bool(const AddedToken&, size_t)>& stays_text) const {
  std::vector<Piece> pieces;
  size_t done = 0;
  // As in the library, the search continues inside the white space that a `strip_right` token has absorbed.
  size_t white_space_end = 0;
  for (size_t position = 0; position < text.size();) {
    const bool possible = first_bytes_[static_cast<unsigned char>(text[position])];
    const AddedToken* token = possible ? longest_at_start(text.substr(position)) : nullptr;
    if (token == nullptr) {
      ++position;
      continue;
    }
    size_t begin = position;
    position += token->spelling.size();
    size_t end = position;
    if (token->left_as_text) continue;
    if (token->single_word && touches_word(text.substr(0, begin), text.substr(end))) continue;
    if (stays_text && stays_text(*token, begin)) continue;
    if (token->strip_left) begin = skip_white_space_backwards(text, begin, done);
    if (token->strip_right) end = white_space_end = skip_white_space(text, std::max(end, white_space_end));

    if (done < begin) pieces.push_back({text.substr(done, begin - done), std::nullopt});
    if (begin < end) pieces.push_back({text.substr(begin, end - begin), token->id});
    done = end;
  }
  if (done < text.size()) pieces.push_back({text.substr(done), std::nullopt});
  return pieces;
}

AddedTokens::AddedTokens(const JsonField& setting, const TokenizerConfig& config,
                         const BpeVocabulary& vocabulary, const Normalizer& normalizer) {
  // The first limit bounds the matching time per byte of text, and the second the memory of the tries.
  constexpr size_t max_token_bytes = 1024;
  constexpr size_t max_total_bytes = 8 << 20;
  size_t total_bytes = 0;
  const bool splits_special_tokens = config.splits_special_tokens();
  // The library numbers new tokens consecutively after the vocabulary, whatever ids the file gives them.
  int32_t next_id = vocabulary.count();
  // A token from a list replaces an earlier one with the same content. A `named` one, such as bos_token, does
  // not, and is always special.
  const auto add = [&](const JsonField& entry, bool named) {
    const bool bare = named && !entry.is_object();
    const JsonField content_setting = bare ? entry : entry["content"];
    const std::string& content = content_setting.string();
    if (content.empty()) return;
    const auto [known, is_new] = by_content.try_emplace(content, vocabulary.find(content).value_or(next_id));
    if (is_new && !vocabulary.find(content)) ++next_id;
    if (named && !is_new) return;

    const auto flag = [&](const char* name, bool absent) {
      return bare ? absent : entry[name].boolean_or(absent);
    };
    const bool special = named || flag("special", false);
    const bool normalized = flag("normalized", !special);
    by_id[known->second] = {.id = known->second,
                            .content = content,
                            .spelling = normalized ? normalizer.normalize(content) : content,
                            .special = special,
                            .normalized = normalized,
                            .single_word = flag("single_word", false),
                            .strip_left = flag("lstrip", false),
                            .strip_right = flag("rstrip", false),
                            .left_as_text = special && splits_special_tokens};
    const size_t bytes = by_id[known->second].spelling.size();
    total_bytes += bytes;
    if (bytes > max_token_bytes) entry.fail(fmt::format("longer than {} bytes", max_token_bytes));
    if (total_bytes > max_total_bytes)
      entry.fail(fmt::format("the added tokens have more than {} bytes in all", max_total_bytes));
  };
  if (!setting.is_null()) {
    for (const JsonField& entry : setting.items()) {
      allow_options(entry, {"id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
      add(entry, false);
    }
  }
  for (const JsonField& entry : config.added_tokens()) add(entry, false);
  for (const JsonField& entry : config.named_tokens()) add(entry, true);
  for (const auto& [id, token] : by_id) (token.normalized ? in_normalized_text : in_raw_text).add(token);
}

}  // namespace infer_dist::text
