#pragma once

#include <cstdint>
#include <vector>

#include "engine/plan/limits.h"

namespace infer_dist::engine {

// One sequence's expected use of the KV cache. Lengths are in tokens.
struct PageDemand {
  int64_t length = 0;
  // The sequence grows by one token per step for this many steps, and then frees its pages.
  int64_t growth = 0;
  // The sequence's pages in the first cache group. The vector may grow, but must live until the next `reset`.
  // Sequences share only prefixes: two that have a page in common also have all earlier pages in common.
  const std::vector<int32_t>* pages = nullptr;
  int32_t shared_pages = 0;  // how many leading pages another sequence holds too; read only by `reset`
  // The most tokens in flight at once. A sliding-window group holds pages for them besides the window's.
  int64_t in_flight_tokens = 0;
};

// Predicts the peak use of the KV cache as the running sequences grow and finish. Admitting by the pages that
// are free now would end in preempting half the batch, while reserving each sequence's final length would
// leave much of the cache unused. A shared page counts once, until the last sequence that holds it finishes.
class PageForecast {
 public:
  explicit PageForecast(const EngineLimits& limits) : limits_(limits) {}

  // Starts a new forecast with the running sequences.
  void reset(std::vector<PageDemand> sequences);
  // Adds a sequence that is about to be admitted.
  void add(PageDemand sequence);

  // If the sequences grow as expected and there are no sliding windows, this is at least the true peak, and
  // at most one page per sequence above it. A window that a sequence will fill counts as full from the start.
  int64_t peak_pages() const;

 private:
  EngineLimits limits_;
  std::vector<PageDemand> sequences_;  // the last to finish comes first
  std::vector<uint64_t> counted_in_;   // by page: the value of `resets_` when it was last counted as shared
  uint64_t resets_ = 0;
};

}  // namespace infer_dist::engine
