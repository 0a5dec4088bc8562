#pragma once

#include <cstdint>
#include <vector>

#include "engine/cache/index_pool.h"

namespace infer_dist::engine {

constexpr int32_t no_page = -1;

// Reference counts for the pages of the KV cache. A page that no sequence holds is either free, or evictable
// if the prefix cache still lists it. Evictable pages are reused in LRU order. Every operation takes constant
// time.
class PagePool {
 public:
  explicit PagePool(int32_t count);

  int64_t available() const { return free_.available() + evictable_; }
  int32_t ref_count(int32_t page) const { return pages_[page].ref_count; }

  // Returns a free page, or else evicts the least recently used one. Its reference count is 1.
  int32_t take();
  // Adds a reference to a page that is held or evictable.
  void acquire(int32_t page);
  // Drops a reference. After the last one, the page is evictable if `keep` is set, and otherwise free.
  void release(int32_t page, bool keep);

 private:
  struct Page {
    int32_t ref_count = 0;
    // Its neighbours in the LRU list, while it is evictable.
    int32_t older = 0;
    int32_t newer = 0;
  };

  IndexPool free_;
  // The LRU list is circular. One extra entry, at index `sentinel_`, links the newest page to the oldest.
  std::vector<Page> pages_;
  int32_t sentinel_;
  int64_t evictable_ = 0;
};

}  // namespace infer_dist::engine
