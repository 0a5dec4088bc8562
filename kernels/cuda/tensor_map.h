#pragma once

#include <cuda.h>

#include <span>

#include "core/base/dtype.h"

namespace infer_dist::kernels {

// Makes TMA tensor maps for tensors of 16-bit elements. TMA writes a box to shared memory in rows of 128
// bytes, with the 128-byte swizzle, and fills what is out of bounds with zeros.
//
// Describe the tensor as it really is: the zero fill faults if the base address lies outside the allocation.
class TensorMapEncoder {
 public:
  static constexpr cuuint32_t box_columns = 64;

  // How many 16-bit columns `elements` values take. FP8 tensors are mapped as pairs of elements.
  static int64_t columns_of(int64_t elements, DType dtype) { return elements * size_of(dtype) / 2; }

  TensorMapEncoder();

  // Axes are listed innermost first. The first is contiguous, so `stride_bytes` starts with the second.
  CUtensorMap map(void* data, std::span<const cuuint64_t> shape, std::span<const cuuint64_t> stride_bytes,
                  std::span<const cuuint32_t> box) const;

 private:
  decltype(&cuTensorMapEncodeTiled) encode_;
};

}  // namespace infer_dist::kernels
