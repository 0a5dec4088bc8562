#pragma once

#include <atomic>
#include <future>
#include <span>

#include "core/base/progress.h"
#include "core/ir/weight_source.h"
#include "core/ir/weight_spec.h"
#include "core/program/memory.h"

namespace infer_dist::weights {

// Throws an InputError when a tensor is missing, has another shape or type, or lacks its scales. Reads no
// data.
void check_weights(const WeightSource& source, std::span<const WeightSpec> specs);

// Loads weights in the background, and fills every byte of every target. Its threads only call
// `memory.write`, so the device can meanwhile do whatever does not need the weights' values. The arguments
// must outlive this object.
class WeightLoading {
 public:
  // Makes the checks of `check_weights` before it starts the threads.
  WeightLoading(const WeightSource& source, std::span<const WeightTarget> targets, Memory& memory,
                int threads, Progress& progress);
  WeightLoading(const WeightLoading&) = delete;
  WeightLoading& operator=(const WeightLoading&) = delete;
  // Abandons what has not been loaded yet.
  ~WeightLoading() { abandoned_ = true; }

  // Waits for the end, and returns the seconds that loading took. The first error has stopped all threads,
  // and is thrown here. A finite value that float16 cannot hold is an InputError.
  double finish() { return seconds_.get(); }

 private:
  Buffer staging_;
  std::atomic<bool> abandoned_ = false;
  std::future<double> seconds_;  // last, so that the threads end first
};

}  // namespace infer_dist::weights
