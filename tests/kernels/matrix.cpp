#include "tests/kernels/matrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace infer_dist::kernels {

Matrix Matrix::part(Range row_range, Range column_range) const {
  Matrix result(row_range.size(), column_range.size());
  for (int64_t row = 0; row < result.rows; ++row) {
    std::ranges::copy((*this)[row_range.begin + row].subspan(column_range.begin, result.columns),
                      result[row].begin());
  }
  return result;
}

void Matrix::paste(const Matrix& other, int64_t first_row, int64_t first_column) {
  for (int64_t row = 0; row < other.rows; ++row) {
    std::ranges::copy(other[row], (*this)[first_row + row].begin() + first_column);
  }
}

void Matrix::round_to(DType dtype) {
  if (dtype == DType::float32) return;
  std::vector<uint16_t> narrow(values.size());
  convert_elements(values.data(), DType::float32, narrow.data(), dtype, std::ssize(values));
  convert_elements(narrow.data(), dtype, values.data(), DType::float32, std::ssize(values));
}

int32_t Random::between(int32_t least, int32_t most) {
  return least + static_cast<int32_t>(engine_() % (most - least + 1));
}

Matrix Random::matrix(int64_t rows, int64_t columns, DType dtype, float deviation, float mean) {
  Matrix result(rows, columns);
  for (float& value : result.values) {
    // Three numbers that are uniform on [-1, 1) add up to a variance of one.
    const uint64_t bits = engine_();
    const auto sum = static_cast<int32_t>((bits & 0x1fffff) + (bits >> 21 & 0x1fffff) + (bits >> 43));
    value = mean + deviation * (static_cast<float>(sum) * 0x1p-20F - 3);
  }
  result.round_to(dtype);
  return result;
}

std::vector<int32_t> Random::permutation(int32_t count) {
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int32_t last = count - 1; last > 0; --last) std::swap(order[last], order[between(0, last)]);
  return order;
}

double roundoff(DType dtype) {
  return dtype == DType::bfloat16 ? 0x1p-8 : dtype == DType::float16 ? 0x1p-11 : 0x1p-24;
}

std::string differences(const Matrix& actual, const Estimates& expected, DType dtype) {
  if (actual.columns != expected.columns || actual.values.size() != expected.entries.size())
    return "the shapes differ";
  const double underflow = dtype == DType::float16 ? 0x1p-24 : 0x1p-126;
  for (int64_t index = 0; index < std::ssize(actual.values); ++index) {
    const auto [value, slack] = expected.entries[index];
    const double allowed = slack + roundoff(dtype) * (std::abs(value) + slack) + underflow;
    if (std::abs(actual.values[index] - value) <= allowed) continue;
    return fmt::format("row {}, column {} is {}, not {} within {}", index / actual.columns,
                       index % actual.columns, actual.values[index], value, allowed);
  }
  return {};
}

std::string differences(const Matrix& actual, const Matrix& expected) {
  if (actual.rows != expected.rows || actual.columns != expected.columns) return "the shapes differ";
  const auto [found, wanted] = std::ranges::mismatch(actual.values, expected.values, [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
  });
  if (found == actual.values.end()) return {};
  const int64_t index = found - actual.values.begin();
  return fmt::format("row {}, column {} is {}, not {}", index / actual.columns, index % actual.columns,
                     *found, *wanted);
}

}  // namespace infer_dist::kernels
