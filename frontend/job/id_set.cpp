#include "frontend/job/id_set.h"

#include <algorithm>
#include <utility>

#include "frontend/protocol/hash.h"

namespace infer_dist::frontend {

bool IdSet::insert(std::string_view id) {
  const uint64_t hash = std::max<uint64_t>(stable_hash(id, 0), 1);
  uint64_t& slot = slot_for(hash);
  if (slot == hash) return false;
  slot = hash;
  if (++size_ > slots_.size() / 4 * 3) {
    for (const uint64_t old : std::exchange(slots_, std::vector<uint64_t>(slots_.size() * 2))) {
      if (old != 0) slot_for(old) = old;
    }
  }
  return true;
}

uint64_t& IdSet::slot_for(uint64_t hash) {
  const size_t mask = slots_.size() - 1;
  size_t at = hash & mask;
  while (slots_[at] != 0 && slots_[at] != hash) at = (at + 1) & mask;
  return slots_[at];
}

}  // namespace infer_dist::frontend
