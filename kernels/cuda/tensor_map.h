#pragma once

#include <cuda.h>

#include <span>

#include "core/base/dtype.h"

namespace infer_dist {

// Describes tensors of 16-bit elements to the copy engine, which puts boxes of them into shared memory in
// swizzled rows of 128 bytes. What lies outside a tensor gives zeros. The description has to be the true one:
// filling in zeros faults if the tensor's origin lies outside its allocation.
class TensorMapEncoder {
 public:
  static constexpr cuuint32_t box_columns = 64;

  // The 16-bit columns that so many elements take up.
  static int64_t columns_of(int64_t elements, DType dtype) { return elements * size_of(dtype) / 2; }

  TensorMapEncoder();

  // The dense axis comes first, and has no stride.
  CUtensorMap map(void* data, std::span<const cuuint64_t> shape, std::span<const cuuint64_t> stride_bytes,
                  std::span<const cuuint32_t> box) const;

 private:
  decltype(&cuTensorMapEncodeTiled) encode_;
};

}  // namespace infer_dist
