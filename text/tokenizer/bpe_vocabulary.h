#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_file.h"

namespace infer_dist {

// A model's tokens, by spelling and by id.
class BpeVocabulary {
 public:
  BpeVocabulary(PackedStrings spellings, std::vector<int32_t> ids);

  std::optional<int32_t> find(std::string_view spelling) const;
  std::optional<std::string_view> spelling(int32_t token) const;

  // Less than id_limit() when the ids have gaps.
  int32_t count() const { return count_; }
  int32_t id_limit() const { return static_cast<int32_t>(entry_of_id_.size()); }

 private:
  static constexpr int32_t no_entry = -1;

  // The slot that holds `spelling`, or the free one where it belongs.
  size_t slot_of(std::string_view spelling) const;

  PackedStrings spellings_;  // by entry
  std::vector<int32_t> ids_;
  std::vector<int32_t> slots_;  // entries, hashed with open addressing; a power of two of them
  std::vector<int32_t> entry_of_id_;
  int32_t count_ = 0;
};

}  // namespace infer_dist
