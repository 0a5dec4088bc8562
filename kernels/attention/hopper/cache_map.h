#pragma once

#include <cuda.h>

#include "core/tensor_view.h"

namespace infer_dist {

// Describes K or V to the copy engine, with the axes (column, slot, KV head, page). Columns past the head's
// size and pages that do not exist give zeros. The description has to be the true one: filling in zeros
// faults if the tensor's origin lies outside its allocation.
class CacheMapper {
 public:
  CacheMapper();

  // Whether the engine can follow these strides.
  static bool accepts(const TensorView& cache);
  CUtensorMap map(const TensorView& cache, int32_t box_keys) const;

 private:
  decltype(&cuTensorMapEncodeTiled) encode_;
};

}  // namespace infer_dist
