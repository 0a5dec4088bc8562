#include "text/tokenizer/bpe_vocabulary.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace infer_dist::text {

BpeVocabulary::BpeVocabulary(PackedStrings spellings, std::vector<int32_t> ids)
    : spellings_(std::move(spellings)),
      ids_(std::move(ids)),
      slots_(std::bit_ceil(2 * ids_.size() + 1), no_entry),
      entry_of_id_(ids_.empty() ? 0 : std::ranges::max(ids_) + 1, no_entry) {
  for (int32_t entry = 0; entry < std::ssize(ids_); ++entry) {
    // If two entries have the same spelling, the later one wins.
    if (std::exchange(slots_[slot_of(spellings_[entry])], entry) == no_entry) ++count_;
    entry_of_id_[ids_[entry]] = entry;
  }
}

size_t BpeVocabulary::slot_of(std::string_view spelling) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(spelling) & mask;
  while (slots_[slot] != no_entry && spellings_[slots_[slot]] != spelling) slot = (slot + 1) & mask;
  return slot;
}

std::optional<int32_t> BpeVocabulary::find(std::string_view spelling) const {
  const int32_t entry = slots_[slot_of(spelling)];
  if (entry == no_entry) return std::nullopt;
  return ids_[entry];
}

std::optional<std::string_view> BpeVocabulary::spelling(int32_t token) const {
  if (token < 0 || token >= id_limit() || entry_of_id_[token] == no_entry) return std::nullopt;
  return spellings_[entry_of_id_[token]];
}

}  // namespace infer_dist::text
