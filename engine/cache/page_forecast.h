#pragma once

#include <cstdint>
#include <vector>

#include "engine/plan/limits.h"

namespace infer_dist {

// A running sequence's expected use of the cache, in tokens.
struct PageDemand {
  int64_t length = 0;
  int64_t growth = 0;  // a token a step, after which it leaves
  // Those that it has so far, in the first cache group. The list must last until the forecast is reset, and
  // may get longer. Two sequences that have a page in common have all pages before it in common too.
  const std::vector<int32_t>* pages = nullptr;
  int32_t shared_pages = 0;      // for `reset`: how many of those another sequence has
  int64_t in_flight_tokens = 0;  // the most tokens at once, whose pages come on top of a window's
};

// Foresees the fullest that the cache will get as sequences append_page and leave. Admitting by what is free
// now would end in preempting half the batch; reserving every sequence's final length would leave room idle.
// A shared page counts for the last of its holders to leave.
class PageForecast {
 public:
  explicit PageForecast(const EngineLimits& limits) : limits_(limits) {}

  void reset(std::vector<PageDemand> sequences);
  void add(PageDemand sequence);

  // Without windows, never below the true peak of sequences that behave as expected, and at most a page each
  // above it. A window that a sequence will fill counts as full.
  int64_t peak_pages() const;

 private:
  EngineLimits limits_;
  std::vector<PageDemand> sequences_;  // the last to leave first
  std::vector<uint64_t> counted_in_;   // by page: the latest reset that counted it as a shared one
  uint64_t resets_ = 0;
};

}  // namespace infer_dist
