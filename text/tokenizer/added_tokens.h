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

namespace infer_dist {

struct AddedToken {
  int32_t id = 0;
  std::string content;   // as the file has it
  std::string spelling;  // after the normalizer, if `normalized`
  bool special = false;
  bool normalized = false;   // looked for after the normalizer has run, not before
  bool single_word = false;  // not next to a letter, digit or underscore
  bool strip_left = false;   // takes the white space before it along
  bool strip_right = false;
  bool left_as_text = false;  // by `split_special_tokens`
};

// Finds added tokens in a text: the leftmost, and the longest of those.
class AddedTokenFinder {
 public:
  struct Piece {
    std::string_view text;         // never empty
    std::optional<int32_t> token;  // nothing for the text between tokens
  };

  void add(const AddedToken& token);
  // `stays_text`, if given, is asked about each token that is found, with the offset of its spelling.
  std::vector<Piece> split(std::string_view text,
                           const std::function<bool(const AddedToken&, size_t)>& stays_text = {}) const;

 private:
  const AddedToken* longest_at_start(std::string_view text) const;
  bool touches_word(std::string_view before, std::string_view after) const;

  // A trie over bytes, whose root is node 0.
  std::bitset<256> first_bytes_;
  std::unordered_map<size_t, size_t> edges_;       // 256 * node + byte -> node
  std::unordered_map<size_t, AddedToken> tokens_;  // by the node where they end
  // \w as the library has it here.
  TextPattern word_character_ =
      TextPattern::regex(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9})"
                         R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}])");
};

// The "added_tokens" of a tokenizer.json and those of its config, which are matched whole and never reach the
// model.
struct AddedTokens {
  AddedTokens(const TokenizerSetting& setting, const TokenizerConfig& config, const BpeVocabulary& vocabulary,
              const Normalizer& normalizer);

  std::map<std::string, int32_t, std::less<>> by_content;
  std::map<int32_t, AddedToken> by_id;
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normalized_text;
};

}  // namespace infer_dist
