#pragma once

#include "core/base/dtype.h"
#include "kernels/cuda/tensor_map.h"

namespace infer_dist::kernels {

// Makes the TMA tensor map for a cache's K or V, with the axes (16-bit column, slot in the page, KV head,
// page). Columns past the head size, and pages that do not exist, read as zeros.
class KvTensorMapEncoder {
 public:
  // Whether TMA supports these strides.
  static bool accepts(const TensorView& cache);
  CUtensorMap map(const TensorView& cache, int32_t box_keys) const;

 private:
  TensorMapEncoder encoder_;
};

}  // namespace infer_dist::kernels
