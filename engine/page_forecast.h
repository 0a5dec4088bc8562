#pragma once

#include <cstdint>
#include <vector>

namespace infer_dist {

// A running sequence's expected use of the cache, in tokens.
struct CacheOutlook {
  int64_t length = 0;
  int64_t growth = 0;  // a token a step, after which it leaves
  // Those that it has so far. The list must last until the forecast is reset, and may get longer. Two
  // sequences that have a page in common have all pages before it in common too.
  const std::vector<int32_t>* pages = nullptr;
  int32_t shared_pages = 0;  // for `reset`: how many of those another sequence has
};

// Foresees the fullest that the cache will get as sequences grow and leave. Admitting by what is free now
// would end in preempting half the batch; reserving every sequence's final length would leave room idle.
// A shared page counts for the last of its holders to leave.
class PageForecast {
 public:
  explicit PageForecast(int32_t page_size) : page_size_(page_size) {}

  void reset(std::vector<CacheOutlook> sequences);
  void add(CacheOutlook sequence);

  // Never below the true peak of sequences that behave as expected, and at most a page each above it.
  int64_t peak_pages() const;

 private:
  int32_t page_size_;
  std::vector<CacheOutlook> sequences_;  // the last to leave first
  std::vector<uint64_t> counted_in_;     // by page: the latest reset that counted it as a shared one
  uint64_t resets_ = 0;
};

}  // namespace infer_dist
