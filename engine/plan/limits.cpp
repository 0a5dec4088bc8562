#include "engine/plan/limits.h"

#include "core/base/range.h"

namespace infer_dist::engine {

int64_t EngineLimits::pages_for(int32_t length) const {
  const int64_t whole = ceil_div(length, page_size);
  int64_t total = 0;
  // A windowed group holds the window and one chunk of new tokens, which may straddle one page more.
  for (const int32_t window : windows())
    total += window == 0 ? whole : std::min(whole, ceil_div(int64_t{window} - 1 + max_tokens, page_size) + 1);
  return total;
}

int32_t EngineLimits::longest_context_in(int64_t available) const {
  // Binary search, since pages_for never decreases.
  int32_t fitting = 0;
  for (int32_t most = context_length; fitting < most;) {
    const int32_t length = most - (most - fitting) / 2;
    if (pages_for(length) <= available) {
      fitting = length;
    } else {
      most = length - 1;
    }
  }
  return fitting;
}

}  // namespace infer_dist::engine
