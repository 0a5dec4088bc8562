#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/range.h"

namespace infer_dist::kernels {

// On the host. A float holds any value of the narrower types exactly.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> values;

  Matrix() = default;
  Matrix(int64_t row_count, int64_t column_count, float value = 0)
      : rows(row_count), columns(column_count), values(row_count * column_count, value) {}

  std::span<float> operator[](int64_t row) { return std::span(values).subspan(row * columns, columns); }
  std::span<const float> operator[](int64_t row) const {
    return std::span(values).subspan(row * columns, columns);
  }

  Matrix part(Range row_range, Range column_range) const;
  Matrix rows_in(Range row_range) const { return part(row_range, {0, columns}); }
  void paste(const Matrix& other, int64_t first_row, int64_t first_column);
  void round_to(DType dtype);
};

// The same numbers from any standard library, which its distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int32_t between(int32_t least, int32_t most);
  // Bell-shaped around `mean`, and rounded to `dtype`.
  Matrix matrix(int64_t rows, int64_t columns, DType dtype, float deviation = 1, float mean = 0);
  std::vector<int32_t> permutation(int32_t count);

 private:
  std::mt19937_64 engine_;
};

// The largest relative error of rounding to a type.
double roundoff(DType dtype);

// A result in float64, and how far the arithmetic that leads to it may stray.
struct Estimate {
  double value = 0;
  double slack = 0;
};

struct Estimates {
  int64_t columns = 0;
  std::vector<Estimate> entries;  // row by row
};

// Both describe the first difference, or give an empty string.
// One rounding to `dtype` is allowed beside the slack. NaN is never close.
std::string differences(const Matrix& actual, const Estimates& expected, DType dtype);
// Bits must be equal, except that NaN, which marks unwritten memory, stands for any NaN.
std::string differences(const Matrix& actual, const Matrix& expected);

}  // namespace infer_dist::kernels
