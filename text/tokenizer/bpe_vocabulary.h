#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist::text {

// A BPE vocabulary, with lookups in both directions. A token's spelling is its string in tokenizer.json.
class BpeVocabulary {
 public:
  BpeVocabulary(PackedStrings spellings, std::vector<int32_t> ids);

  std::optional<int32_t> find(std::string_view spelling) const;
  std::optional<std::string_view> spelling(int32_t token) const;

  // The number of distinct tokens. It is less than id_limit() if the ids have gaps.
  int32_t count() const { return count_; }
  int32_t id_limit() const { return static_cast<int32_t>(entry_of_id_.size()); }

 private:
  static constexpr int32_t no_entry = -1;

  // The hash table slot that holds `spelling`, or the free slot where it would go.
  size_t slot_of(std::string_view spelling) const;

  PackedStrings spellings_;  // indexed by entry, which is the order in the file
  std::vector<int32_t> ids_;
  std::vector<int32_t> slots_;  // entries, in a hash table with open addressing
  std::vector<int32_t> entry_of_id_;
  int32_t count_ = 0;
};

}  // namespace infer_dist::text
