#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/kernels/attention/harness/scene.h"

// The reference: attention by its definition, in float64. It shares no code with the kernels.

namespace infer_dist::kernels {

// An exact value, and the error that float32 arithmetic may add to it.
struct Expected {
  double value = 0;
  double slack = 0;
};

struct NaiveRow {
  std::vector<Expected> out;
  Expected lse;
  std::vector<Expected> scores;  // one per key
  std::vector<Expected> probabilities;
};

// The expected results for one query and head. `random_values` are the row's dropout values. `tensor_cores`
// allows for softmax weights that are rounded to the queries' type before they multiply V.
NaiveRow naive_row(const Scene& scene, size_t sequence, int32_t query, int32_t head,
                   std::span<const float> random_values, bool tensor_cores);

// Describes the first element that is NaN, or whose error exceeds its slack plus the rounding to `dtype`.
// Empty if there is none.
std::string first_difference(std::span<const float> actual, std::span<const Expected> expected, DType dtype);

}  // namespace infer_dist::kernels
