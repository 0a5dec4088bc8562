#pragma once

#include "core/base/dtype.h"
#include "kernels/cuda/tensor_map.h"

namespace infer_dist {

// Describes K or V to the copy engine, with the axes (16-bit column, slot, KV head, page). Columns past the
// head's size and pages that do not exist give zeros.
class KvTensorMapEncoder {
 public:
  // Whether the engine can follow these strides.
  static bool accepts(const TensorView& cache);
  CUtensorMap map(const TensorView& cache, int32_t box_keys) const;

 private:
  TensorMapEncoder encoder_;
};

}  // namespace infer_dist
