#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/ir/quant_scheme.h"

namespace infer_dist {

// A rectangle of a checkpoint's tensor, and where it goes in a weight.
struct WeightPiece {
  std::string tensor;
  std::vector<int64_t> shape;  // the expected shape of the whole stored tensor
  Range rows;                  // in the stored tensor, seen as a matrix (see TensorInfo)
  Range columns;
  bool transposed = false;  // stored columns become the weight's rows
  int64_t to_row = 0;
  int64_t to_column = 0;

  bool operator==(const WeightPiece&) const = default;
};

// A dense row-major matrix on the device, assembled from pieces that do not overlap. The rest of it is zero.
struct WeightSpec {
  DType dtype = DType::float32;
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<WeightPiece> pieces;
  std::optional<QuantScheme> scheme;  // unset: not quantised
  // Set if this matrix holds the scales of a quantised weight. `pieces` are then those of the quantised
  // weight, and the matrix has one scale for every `scheme->group` columns of that weight.
  bool holds_scales = false;

  int64_t bytes() const { return rows * columns * size_of(dtype); }
  bool operator==(const WeightSpec&) const = default;
};

// A weight and the device memory that is to receive it.
struct WeightTarget {
  WeightSpec spec;
  void* device = nullptr;
};

}  // namespace infer_dist
