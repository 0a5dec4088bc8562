#include "engine/schedule/kv_cache_manager.h"

#include <span>

namespace infer_dist::engine {

KvCacheManager::KvCacheManager(const EngineLimits& limits)
    : limits_(limits), slots_(limits.max_sequences), pages_(limits), uploaded_blocks_(limits.max_sequences) {}

bool KvCacheManager::match_prefix(Sequence& sequence) {
  PageTable& table = sequence.page_table;
  table.long_context = sequence.long_context();
  const bool filled = pages_.find(sequence.reusable_tokens(), table);
  sequence.set_prefix_hit(table.published * limits_.page_size);
  return filled;
}

bool KvCacheManager::can_admit(const Sequence& sequence) const {
  // Cached pages that nobody holds count as free, so a hit on them uses up free pages too.
  return missing_pages(sequence) + pages_.evictable_pages(sequence.page_table) <= free_pages();
}

int32_t KvCacheManager::admit(Sequence& sequence) {
  pages_.acquire(sequence.page_table);
  const int32_t slot = slots_.take();
  uploaded_blocks_[slot] = 0;
  return slot;
}

void KvCacheManager::allocate(Sequence& sequence, int64_t drafts) {
  for (int32_t group = 0; group < limits_.cache_groups; ++group) {
    for (int64_t missing = missing_in_group(sequence, drafts, group); missing > 0; --missing)
      pages_.append_page(sequence.page_table.groups.at(group));
  }
}

Range KvCacheManager::append_table_entries(const Sequence& sequence, int32_t end,
                                           std::vector<int32_t>& entries) {
  int64_t& uploaded = uploaded_blocks_[sequence.slot()];
  const Range blocks{uploaded, std::max(uploaded, ceil_div(end, limits_.page_size))};
  for (; uploaded < blocks.end; ++uploaded) {
    // Attention kernels may load keys from before the window, and then mask them. So the entry of a block
    // that has no page must still be a valid page: page 0.
    for (const GroupPages& group : std::span(sequence.page_table.groups).first(limits_.cache_groups))
      entries.push_back(std::max(group.pages[uploaded], 0));
  }
  return blocks;
}

void KvCacheManager::release(Sequence& sequence) {
  publish(sequence);  // the last results may have completed a page
  pages_.release(sequence.page_table);
  slots_.release(sequence.slot());
  sequence.rewind();
}

}  // namespace infer_dist::engine
