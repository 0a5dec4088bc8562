#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

// Predicts how many more tokens a sequence will generate, for admission, pacing and drafts.
class LengthPredictor {
 public:
  int64_t remaining_tokens(const Sequence& sequence) const {
    int64_t output = sequence.request().max_tokens;
    if (any_cancelled_ || !sequence.request().stop_token_ids.empty()) {
      // The sequence may stop early. Expect the mean output length, or 1.5 times its output so far if that is
      // more.
      output = std::min<int64_t>(output, std::max(mean_output_, 1.5 * sequence.generated()) + 1);
    }
    return sequence.active() ? output - sequence.generated() : 0;
  }

  void record_finished(const Sequence& sequence) {
    if (sequence.generated() > 0) mean_output_ += (sequence.generated() - mean_output_) / 32;
  }
  // The frontend ends a sequence at a stop string by cancelling it. So after the first cancellation, even a
  // sequence without stop tokens may end early.
  void record_cancellation() { any_cancelled_ = true; }

 private:
  double mean_output_ = 128;  // an exponential moving average over finished sequences
  bool any_cancelled_ = false;
};

}  // namespace infer_dist::engine
