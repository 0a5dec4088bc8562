#include "engine/page_forecast.h"

#include <algorithm>

namespace infer_dist {

void PageForecast::reset(std::vector<CacheOutlook> sequences) {
  sequences_ = std::move(sequences);
  std::ranges::sort(sequences_, std::greater<>(), &CacheOutlook::growth);
}

void PageForecast::add(CacheOutlook sequence) {
  sequences_.insert(
      std::ranges::upper_bound(sequences_, sequence.growth, std::greater<>(), &CacheOutlook::growth),
      sequence);
}

int64_t PageForecast::peak_pages() const {
  // Use rises between departures, so it peaks just before one.
  int64_t peak = 0;
  int64_t lengths = 0;
  int64_t count = 0;
  for (const CacheOutlook& leaving : sequences_) {
    lengths += leaving.length;
    ++count;
    peak = std::max(peak, lengths + count * (leaving.growth + page_size_ - 1));
  }
  return peak / page_size_;
}

}  // namespace infer_dist
