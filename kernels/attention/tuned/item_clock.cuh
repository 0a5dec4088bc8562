#pragma once

#include "kernels/attention/trace.h"

namespace infer_dist::kernels {

// Records an item's ItemTimes from the block's first thread. Without tracing it compiles to nothing.
class ItemClock {
 public:
  __device__ ItemClock(ItemTimes* times, int32_t item) : times_(times), item_(item) {
    note(&ItemTimes::begin);
  }

  __device__ void note(int64_t ItemTimes::* stage) const {
    if (!enabled || times_ == nullptr || threadIdx.x != 0) return;
    int64_t now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    times_[item_].*stage = now;
  }

 private:
  static constexpr bool enabled = attention_traces();

  ItemTimes* times_;
  int32_t item_;
};

}  // namespace infer_dist::kernels
