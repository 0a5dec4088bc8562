#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/bpe_vocabulary.h"
#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist {

// The "model" of a tokenizer.json: byte-pair encoding of one word, in O(n log n) for n characters.
class BpeModel {
 public:
  // Memory that one thread reuses from word to word.
  class Workspace {
    friend class BpeModel;

    // A token in a doubly linked list. One that was merged into its left neighbour is `absent`.
    struct Symbol {
      int32_t token;
      int32_t previous;
      int32_t next;
    };
    struct Candidate {
      uint64_t order;  // the merge's rank, then the position of its left symbol
      int32_t result;
    };

    std::vector<Symbol> symbols_;
    std::vector<Candidate> heap_;
  };

  // Takes the vocabulary out of `file`.
  explicit BpeModel(TokenizerFile& file);

  const BpeVocabulary& vocabulary() const { return vocabulary_; }

  // Appends to `tokens`.
  void encode(std::string_view word, Workspace& workspace, std::vector<int32_t>& tokens) const;

 private:
  static constexpr int32_t absent = -1;

  struct Merge {
    int32_t left = absent;
    int32_t right = absent;
    int32_t rank = 0;
    int32_t result = absent;
  };

  void read_merges(const PackedStrings& merges, const TokenizerSetting& setting);
  // The slot that holds this pair's merge, or the free one where it belongs.
  size_t slot_of(int32_t left, int32_t right) const;
  void spell(std::string_view word, std::vector<Workspace::Symbol>& symbols) const;
  void merge(Workspace& workspace) const;

  BpeVocabulary vocabulary_;
  std::vector<Merge> merges_;                    // hashed with open addressing; a power of two of them
  std::array<int32_t, 0x800> short_characters_;  // the tokens of the characters of one or two bytes
  std::array<int32_t, 0x100> fallback_bytes_;    // all absent without byte fallback
  std::optional<int32_t> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;  // for a word that is a token
};

}  // namespace infer_dist
