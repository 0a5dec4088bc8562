#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"

namespace infer_dist {

// The rows and columns that share a scale, in the FP8 checkpoints that have more than one for an output.
constexpr int32_t published_scale_block = 128;

// A block of a stored tensor and its place in a weight.
struct WeightPiece {
  std::string tensor;
  std::vector<int64_t> shape;  // that the whole stored tensor must have
  Range rows;                  // of the stored tensor, as TensorInfo addresses it
  Range columns;
  bool transposed = false;  // stored columns become the weight's rows
  int64_t to_row = 0;
  int64_t to_column = 0;

  bool operator==(const WeightPiece&) const = default;
};

// A dense row-major matrix on the device, put together from pieces that do not overlap. What no piece
// covers is zero.
struct WeightSpec {
  DType dtype = DType::float32;
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<WeightPiece> pieces;
  // If set, the pieces are those of an e4m3 weight, and this one holds a scale for each so many of its
  // columns.
  int64_t scaled_block = 0;

  int64_t bytes() const { return rows * columns * size_of(dtype); }
  bool operator==(const WeightSpec&) const = default;
};

// A weight and the device memory that is to receive it.
struct WeightTarget {
  WeightSpec spec;
  void* device = nullptr;
};

}  // namespace infer_dist
