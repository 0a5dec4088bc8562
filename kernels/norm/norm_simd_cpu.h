#pragma once

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/simd.h"

namespace infer_dist::kernels {

template <typename S>
void simd_norm(const NormRow& row) {
  using Floats = typename S::Floats;
  const int64_t width = row.width;
  float mean = 0;
  if (row.norm.centred) {
    Floats sum = {};
    for (int64_t at = 0; at < width; at += S::lanes) sum += S::load(row.x + at, width - at);
    mean = S::sum(sum) / static_cast<float>(width);
  }
  const auto deviation = [&](int64_t at) { return S::load(row.x + at, width - at, mean) - mean; };

  Floats squares = {};
  for (int64_t at = 0; at < width; at += S::lanes) {
    const Floats x = deviation(at);
    squares = S::multiply_add(x, x, squares);
  }
  const float scale = 1 / __builtin_sqrtf(S::sum(squares) / static_cast<float>(width) + row.norm.epsilon);
  for (int64_t at = 0; at < width; at += S::lanes) {
    Floats result = deviation(at) * scale * (S::load(row.weight + at, width - at) + row.norm.weight_offset);
    if (row.bias != nullptr) result += S::load(row.bias + at, width - at);
    S::store(row.output + at, width - at, result);
  }
}

}  // namespace infer_dist::kernels
