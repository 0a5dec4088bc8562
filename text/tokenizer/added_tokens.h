#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/bpe_vocabulary.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/tokenizer_file.h"

// Added tokens, such as <|im_end|>, which are matched whole in the text before BPE runs. Here and in the rest
// of this folder, "the library" is Hugging Face's `tokenizers`, whose results we reproduce.

namespace infer_dist::text {

struct AddedToken {
  int32_t id = 0;
  std::string content;   // as written in the file
  std::string spelling;  // what is matched: `content`, after the normalizer if `normalized`
  bool special = false;
  bool normalized = false;   // matched in the normalized text rather than the raw text
  bool single_word = false;  // matches only if no letter, digit or underscore is next to it
  bool strip_left = false;   // the match includes the white space before it
  bool strip_right = false;
  bool left_as_text = false;  // never matched, because of `split_special_tokens`
};

// Splits a text at its added tokens, taking the leftmost and then the longest match.
class AddedTokenFinder {
 public:
  struct Piece {
    std::string_view text;         // never empty
    std::optional<int32_t> token;  // unset for the text between tokens
  };

  void add(const AddedToken& token);
  // If `stays_text` is given, it is called with each match and its offset. Returning true leaves that match
  // as plain text.
  std::vector<Piece> split(std::string_view text,
                           const std::function<bool(const AddedToken&, size_t)>& stays_text = {}) const;

 private:
  const AddedToken* longest_at_start(std::string_view text) const;
  bool touches_word(std::string_view before, std::string_view after) const;

  // A trie over bytes, whose root is node 0.
  std::bitset<256> first_bytes_;
  std::unordered_map<size_t, size_t> edges_;       // 256 * node + byte -> node
  std::unordered_map<size_t, AddedToken> tokens_;  // by the node where they end
  // The library's definition of \w, for `single_word`.
  TextPattern word_character_ =
      TextPattern::regex(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9})"
                         R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}])");
};

// All added tokens: those of tokenizer.json and those of tokenizer_config.json.
struct AddedTokens {
  AddedTokens(const JsonField& setting, const TokenizerConfig& config, const BpeVocabulary& vocabulary,
              const Normalizer& normalizer);

  std::map<std::string, int32_t, std::less<>> by_content;
  std::map<int32_t, AddedToken> by_id;
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normalized_text;
};

}  // namespace infer_dist::text
