#include "weights/loader/blocks.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::weights {

std::string describe_shape(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return fmt::format("[{}]", text);
}

bool is_plausible_shape(std::span<const int64_t> shape) {
  constexpr size_t max_dimensions = 16;
  int64_t room = int64_t{1} << 40;  // elements
  for (const int64_t size : shape) {
    if (size < 0 || size > room) return false;
    room /= std::max<int64_t>(size, 1);
  }
  return shape.size() <= max_dimensions;
}

void require_block_inside(const TensorInfo& tensor, Range rows, Range columns) {
  const auto inside = [](Range range, int64_t size) {
    return 0 <= range.begin && range.begin <= range.end && range.end <= size;
  };
  if (inside(rows, tensor.rows()) && inside(columns, tensor.columns())) return;
  throw Error("rows {} to {} and columns {} to {} are not inside tensor {} of shape {}", rows.begin, rows.end,
              columns.begin, columns.end, quote(tensor.name), describe_shape(tensor.shape));
}

std::vector<float> read_floats(const WeightSource& source, const TensorInfo& tensor, Range rows,
                               Range columns) {
  std::vector<float> values(rows.size() * columns.size());
  ScratchBytes scratch;
  std::byte* stored = scratch.at_least(std::ssize(values) * size_of(tensor.dtype));
  source.read(tensor, rows, columns, stored);
  convert_elements(stored, tensor.dtype, values.data(), DType::float32, std::ssize(values));
  return values;
}

void copy_rows(const std::byte* source, int64_t source_stride, std::byte* destination,
               int64_t destination_stride, int64_t rows, int64_t row_bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(destination + row * destination_stride, source + row * source_stride, row_bytes);
  }
}

std::byte* ScratchBytes::at_least(int64_t bytes) {
  if (bytes > capacity_) {
    data_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    capacity_ = bytes;
  }
  return data_.get();
}

}  // namespace infer_dist::weights
