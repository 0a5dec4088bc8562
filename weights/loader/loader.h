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

// Loads weights on background threads, and fills every byte of every target. The threads reach the device
// only through `memory.write`, so the caller may meanwhile use the device for anything that does not need the
// weights' values. The arguments must outlive this object.
class WeightLoading {
 public:
  // Makes the checks of `check_weights` before it starts the threads.
  WeightLoading(const WeightSource& source, std::span<const WeightTarget> targets, Memory& memory,
                int threads, Progress& progress);
  WeightLoading(const WeightLoading&) = delete;
  WeightLoading& operator=(const WeightLoading&) = delete;
  // Abandons what has not been loaded yet.
  ~WeightLoading() { abandoned_ = true; }

  // Waits until loading has ended, and returns the seconds that it took. If a thread fails, all threads stop,
  // and the first error is rethrown here. When converting to float16, a finite value that overflows is an
  // InputError.
  double finish() { return seconds_.get(); }

 private:
  Buffer staging_;
  std::atomic<bool> abandoned_ = false;
  // Declared last, so that it is destroyed first: its destructor waits for the threads, which use the members
  // above.
  std::future<double> seconds_;
};

}  // namespace infer_dist::weights
