#pragma once

#include <cstdint>
#include <vector>

#include "engine/cache/index_pool.h"

namespace infer_dist {

constexpr int32_t no_page = -1;

// Counts the ref_count of each page of the KV cache. A page without any is free, or idle if what it holds is
// worth keeping. Every operation takes constant time.
class PagePool {
 public:
  explicit PagePool(int32_t count);

  int64_t available() const { return free_.available() + evictable_; }
  int32_t ref_count(int32_t page) const { return pages_[page].ref_count; }

  // A free page, else the one that has been idle longest. The caller is its only holder.
  int32_t take();
  // Of a page that is held or idle.
  void acquire(int32_t page);
  // When the last holder lets go, the page is idle if `keep` is set, and else free.
  void release(int32_t page, bool keep);

 private:
  struct Page {
    int32_t ref_count = 0;
    // While it is idle:
    int32_t older = 0;
    int32_t newer = 0;
  };

  IndexPool free_;
  // The idle pages form a ring with one more entry, `sentinel_`, which lies between the newest and the
  // oldest.
  std::vector<Page> pages_;
  int32_t sentinel_;
  int64_t evictable_ = 0;
};

}  // namespace infer_dist
