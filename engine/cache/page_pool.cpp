#include "engine/cache/page_pool.h"

namespace infer_dist::engine {

PagePool::PagePool(int32_t count) : free_(count), pages_(count + 1), sentinel_(count) {
  pages_[sentinel_] = {.older = sentinel_, .newer = sentinel_};
}

int32_t PagePool::take() {
  if (free_.available() == 0 && evictable_ > 0) {
    const int32_t oldest = pages_[sentinel_].newer;
    acquire(oldest);
    return oldest;
  }
  const int32_t page = free_.take();
  pages_[page].ref_count = 1;
  return page;
}

void PagePool::acquire(int32_t page) {
  Page& held = pages_[page];
  if (held.ref_count++ > 0) return;
  pages_[held.older].newer = held.newer;
  pages_[held.newer].older = held.older;
  --evictable_;
}

void PagePool::release(int32_t page, bool keep) {
  Page& released = pages_[page];
  if (released.ref_count == 0) throw Error("the scheduler released page {}, which it did not hold", page);
  if (--released.ref_count > 0) return;
  if (!keep) return free_.release(page);
  released.older = pages_[sentinel_].older;
  released.newer = sentinel_;
  pages_[released.older].newer = page;
  pages_[sentinel_].older = page;
  ++evictable_;
}

}  // namespace infer_dist::engine
