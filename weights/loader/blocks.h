#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/range.h"
#include "core/ir/weight_source.h"

namespace infer_dist::weights {

// "[576, 1536]"
std::string describe_shape(std::span<const int64_t> shape);

// Whether a shape that came from a file is small enough for its sizes and offsets not to overflow.
bool is_plausible_shape(std::span<const int64_t> shape);

// Throws an Error, not an InputError, since a block outside its tensor is a bug and not the user's mistake.
void require_block_inside(const TensorInfo& tensor, Range rows, Range columns);

// Reads a block of a tensor of any float type, as float32.
std::vector<float> read_floats(const WeightSource& source, const TensorInfo& tensor, Range rows,
                               Range columns);

// Copies `rows` runs of `row_bytes`. Strides are in bytes.
void copy_rows(const std::byte* source, int64_t source_stride, std::byte* destination,
               int64_t destination_stride, int64_t rows, int64_t row_bytes);

// Uninitialised host memory that grows on demand and forgets its contents when it does.
class ScratchBytes {
 public:
  std::byte* at_least(int64_t bytes);

 private:
  std::unique_ptr<std::byte[]> data_;
  int64_t capacity_ = 0;
};

}  // namespace infer_dist::weights
