#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/bpe_vocabulary.h"
#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// The "model" of a tokenizer.json: byte-pair encoding (BPE) of one word, in O(n log n) for n characters.
class BpeModel {
 public:
  // Scratch memory that one thread reuses from word to word.
  class Workspace {
    friend class BpeModel;

    // A node in the word's doubly linked list of tokens. Once merged into its left neighbour, its token is
    // `absent`.
    struct Symbol {
      int32_t token;
      int32_t previous;
      int32_t next;
    };
    struct Candidate {
      uint64_t order;  // heap key: the merge's rank in the high half, its position in the low half
      int32_t result;
    };

    std::vector<Symbol> symbols_;
    std::vector<Candidate> heap_;
  };

  // Moves the vocabulary out of `file`.
  explicit BpeModel(TokenizerFile& file);

  const BpeVocabulary& vocabulary() const { return vocabulary_; }

  // Appends the word's tokens to `tokens`.
  void encode(std::string_view word, Workspace& workspace, std::vector<int32_t>& tokens) const;

 private:
  static constexpr int32_t absent = -1;

  struct Merge {
    int32_t left = absent;
    int32_t right = absent;
    int32_t rank = 0;
    int32_t result = absent;
  };

  void read_merges(const PackedStrings& merges, const JsonField& setting);
  // The hash table slot that holds this pair's merge, or the free slot where it would go.
  size_t slot_of(int32_t left, int32_t right) const;
  void spell(std::string_view word, std::vector<Workspace::Symbol>& symbols) const;
  void merge(Workspace& workspace) const;

  BpeVocabulary vocabulary_;
  std::vector<Merge> merges_;  // a hash table with open addressing; its size is a power of two
  std::array<int32_t, 0x800> short_characters_;  // token by code point, for one- and two-byte characters
  std::array<int32_t, 0x100> fallback_bytes_;    // token by byte; all `absent` without byte fallback
  std::optional<int32_t> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;  // a word that is in the vocabulary skips the merges
};

}  // namespace infer_dist::text
