#include "engine/cache/page_pool.h"

namespace infer_dist {

PagePool::PagePool(int32_t count) : free_(count), pages_(count + 1), ends_(count) {
  pages_[ends_] = {.older = ends_, .newer = ends_};
}

int32_t PagePool::take() {
  if (free_.available() == 0 && idle_ > 0) {
    const int32_t oldest = pages_[ends_].newer;
    hold(oldest);
    return oldest;
  }
  const int32_t page = free_.take();
  pages_[page].holders = 1;
  return page;
}

void PagePool::hold(int32_t page) {
  Page& held = pages_[page];
  if (held.holders++ > 0) return;
  pages_[held.older].newer = held.newer;
  pages_[held.newer].older = held.older;
  --idle_;
}

void PagePool::release(int32_t page, bool keep) {
  Page& released = pages_[page];
  if (released.holders == 0) throw Error("the scheduler released page {}, which it did not hold", page);
  if (--released.holders > 0) return;
  if (!keep) return free_.give_back(page);
  released.older = pages_[ends_].older;
  released.newer = ends_;
  pages_[released.older].newer = page;
  pages_[ends_].older = page;
  ++idle_;
}

}  // namespace infer_dist
