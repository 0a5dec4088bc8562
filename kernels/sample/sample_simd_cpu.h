#pragma once

#include "kernels/cpu/simd.h"

namespace infer_dist::kernels {

template <typename S>
float simd_largest(const float* values, int64_t count) {
  auto best = S::splat(values[0]);
  typename S::Floats zeros = {};  // a value that is not finite turns its lane into NaN
  for (int64_t at = 0; at < count; at += S::lanes) {
    const auto vector = S::load(values + at, count - at, values[0]);
    best = S::larger(vector, best);
    zeros += vector * 0.F;
  }
  return S::largest(best) + S::sum(zeros);
}

template <typename S>
double simd_softmax_total(const float* values, int64_t count, float largest, float temperature) {
  // Runs are summed in float and added up in double, so that small terms are not lost.
  constexpr int64_t run = 32 * S::lanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += run) {
    typename S::Floats sum = {};
    for (int64_t at = first; at < S::least(first + run, count); at += S::lanes) {
      sum += S::exp((S::load(values + at, count - at, -simd_infinity) - largest) / temperature);
    }
    total += S::sum(sum);
  }
  return total;
}

}  // namespace infer_dist::kernels
