#pragma once

#include <cstdint>
#include <optional>

#include "core/base/dtype.h"

namespace infer_dist {

// The side of the square blocks that share a scale in block-scaled FP8 checkpoints. The kernels are built for
// this one group size.
constexpr int32_t fp8_block_size = 128;

// How a quantised weight encodes its values: value = (element - zero point) * scale. The defaults are what
// --quantization writes: FP8 with a scale for each output channel, and activations rounded for each token.
struct QuantScheme {
  DType element = DType::float8_e4m3;
  int32_t group = 0;             // consecutive elements along K that share a scale; 0: all of K
  DType scale = DType::float32;  // the scales' dtype on the device; the loader converts to it
  bool zero_point = false;
  // The type that a GEMM's input is rounded to, with a dynamic scale for each token and group. Unset for a
  // weight-only scheme.
  std::optional<DType> activations = DType::float8_e4m3;

  bool operator==(const QuantScheme&) const = default;
};

}  // namespace infer_dist
