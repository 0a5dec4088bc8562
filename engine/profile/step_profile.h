#pragma once

#include <string>

#include "engine/execute/executor.h"
#include "engine/profile/step_cost.h"

namespace infer_dist::engine {

// Sums up a step's kernels that have the same ops and shapes, such as one GEMM of every layer.
struct ProfileLine {
  std::string name;  // "add_norm + linear 6144x4096 + rope_append"
  int64_t rows = 0;
  int64_t launches = 0;
  double seconds = 0;
  Cost cost;
};

struct StepProfile {
  std::vector<ProfileLine> lines;  // in the order of their first kernels
  double whole_seconds = 0;        // the step's time when run without per-kernel timestamps
  Bucket bucket;
  bool replayed = false;
};

// Enqueues a write of the device's clock, in nanoseconds, to the given device address.
using Stamp = std::function<void(int64_t*)>;

// The Stamp for a synchronous backend, such as the CPU's.
void stamp_on_host(int64_t* nanoseconds);

// Times a TypicalStep's step on an idle executor, as a whole and kernel by kernel, and takes the medians of
// several runs. All ranks call it together. It overwrites the KV cache and the slots.
StepProfile profile_step(const RankPlan& plan, Backend& backend, Executor& executor, Step step,
                         const Stamp& stamp);

}  // namespace infer_dist::engine
