#pragma once

#include <string>

#include "tests/kernels/attention/harness/place.h"
#include "tests/kernels/attention/harness/scene.h"

// Compares what the library left in a scene with the naive attention. Errors are text, which is empty if
// there are none.

namespace infer_dist {

// For a run of the first `count` sequences, by the kernel of that name, into blank results. Large cases have
// a sample of their rows compared, and the others checked for NaN. Nothing else may have been written.
std::string result_errors(Scene& scene, size_t count, const std::string& kernel);

// For an append. It also makes what was stored the scene's numbers.
std::string append_errors(Scene& scene);

struct Outcome {
  std::string kernel;
  std::string errors;  // with the case's description
};

// Plans, appends if the case does, and runs.
Outcome try_case(const Bench& bench, const AttentionCase& problem);

}  // namespace infer_dist
