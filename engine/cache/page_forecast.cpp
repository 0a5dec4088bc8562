#include "engine/cache/page_forecast.h"

#include <algorithm>
#include <utility>

#include "engine/cache/page_pool.h"

namespace infer_dist::engine {

void PageForecast::reset(std::vector<PageDemand> sequences) {
  sequences_ = std::move(sequences);
  std::ranges::sort(sequences_, std::greater<>(), &PageDemand::growth);
  ++resets_;
  for (PageDemand& sequence : sequences_) {
    // Subtract the pages that a longer-lived sequence has counted already. Searching backwards for the last
    // of them visits each page once, however many sequences share it.
    int64_t counted = sequence.shared_pages;
    for (; counted > 0; --counted) {
      const int32_t page = (*sequence.pages)[counted - 1];
      if (page == no_page) {
        counted = 0;
        break;
      }
      if (page >= std::ssize(counted_in_)) counted_in_.resize(page + 1);
      if (std::exchange(counted_in_[page], resets_) == resets_) break;
    }
    sequence.length -= counted * limits_.page_size;
  }
}

void PageForecast::add(PageDemand sequence) {
  // A shared page is charged only to its longest-lived holder. So for each page that the new sequence shares,
  // subtract the page from whichever finishes first: the new sequence, or the holder charged so far.
  const size_t pages = sequence.pages->size();
  size_t seen = 0;
  for (auto other = sequences_.begin(); other != sequences_.end() && seen < pages; ++other) {
    const size_t common = std::min(pages, other->pages->size());
    PageDemand& first_to_leave = sequence.growth <= other->growth ? sequence : *other;
    for (; seen < common && (*other->pages)[seen] == (*sequence.pages)[seen]; ++seen)
      first_to_leave.length -= limits_.page_size;
  }
  sequences_.insert(
      std::ranges::upper_bound(sequences_, sequence.growth, std::greater<>(), &PageDemand::growth), sequence);
}

int64_t PageForecast::peak_pages() const {
  // Page use falls only when a sequence finishes, so the peak comes just before some sequence, `leaving`,
  // does. The sequences before `leaving` in the list are still running then, and each has grown by
  // `leaving.growth`.
  int64_t peak = 0;
  int64_t lengths = 0;
  int64_t count = 0;  // the (sequence, cache group) pairs that keep growing
  for (const PageDemand& leaving : sequences_) {
    for (const int32_t window : limits_.windows()) {
      const int64_t full = window + leaving.in_flight_tokens + int64_t{2} * limits_.page_size;
      const bool fills = window > 0 && leaving.length + leaving.growth + limits_.page_size > full;
      lengths += fills ? full : leaving.length;
      count += fills ? 0 : 1;
    }
    peak = std::max(peak, lengths + count * (leaving.growth + limits_.page_size - 1));
  }
  return peak / limits_.page_size;
}

}  // namespace infer_dist::engine
