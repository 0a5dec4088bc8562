#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/kernels/attention/harness/scene.h"

// Attention as its definition reads, in float64. It shares no code with the kernels.

namespace infer_dist {

// A true value, and how far float32 arithmetic may stray from it.
struct Expected {
  double value = 0;
  double slack = 0;
};

struct NaiveRow {
  std::vector<Expected> out;
  Expected lse;
  std::vector<Expected> scores;  // for each true key
  std::vector<Expected> probabilities;
};

// `random_values` are the row's, for dropout. With `tensor_cores`, the weights may be rounded to the queries'
// type before they meet the values.
NaiveRow naive_row(const Scene& scene, size_t sequence, int32_t query, int32_t head,
                   std::span<const float> random_values, bool tensor_cores);

// Describes the first element that is NaN, or further off than its slack and its rounding to `dtype` explain.
// Empty if there is none.
std::string first_difference(std::span<const float> actual, std::span<const Expected> expected, DType dtype);

}  // namespace infer_dist
