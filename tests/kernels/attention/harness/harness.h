#pragma once

#include <string>

#include "tests/kernels/attention/harness/place.h"
#include "tests/kernels/attention/harness/scene.h"

// Compares the library's results in a Scene with the naive attention. Errors are returned as text, which is
// empty if there are none.

namespace infer_dist::kernels {

// Checks the outputs after `kernel` has run the first `count` sequences into blank results. In a large case a
// sample of the rows is compared, and the others are checked for NaN. A write outside the rows is an error.
std::string result_errors(Scene& scene, size_t count, const std::string& kernel);

// Checks the cache after an append. It then copies what was stored into the scene's numbers, for the run that
// follows.
std::string append_errors(Scene& scene);

struct Outcome {
  std::string kernel;
  std::string errors;  // ends with the case's description
};

// Plans the case, appends if it asks for that, runs it and checks the results.
Outcome try_case(const Bench& bench, const AttentionCase& problem);

}  // namespace infer_dist::kernels
