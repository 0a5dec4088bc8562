#pragma once

#include <string>

#include "engine/execute/executor.h"
#include "engine/profile/step_cost.h"

namespace infer_dist {

// The kernels of a step that have the same ops and shapes, as in each layer.
struct ProfileLine {
  std::string name;  // "add_norm + linear 6144x4096 + rotary_append"
  int64_t rows = 0;
  int64_t launches = 0;
  double seconds = 0;
  Cost cost;
};

struct StepProfile {
  std::vector<ProfileLine> lines;  // in the order of their first kernels
  double whole_seconds = 0;        // without stamps between the kernels
  Bucket bucket;
  bool replayed = false;
};

// Puts on the backend's stream a write of its clock, in nanoseconds, to its own memory.
using Stamp = std::function<void(int64_t*)>;

// For a backend whose kernels are done when their launch returns.
void stamp_on_host(int64_t* nanoseconds);

// Runs a TypicalStep's step several times on an idle executor, on all ranks together, and takes medians. It
// is launched as in a job, and in turn with a stamp after each kernel. The cache and the slots are
// overwritten.
StepProfile profile_step(const RankPlan& plan, Backend& backend, Executor& executor, Step step,
                         const Stamp& stamp);

}  // namespace infer_dist
