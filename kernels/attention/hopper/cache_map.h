#pragma once

#include <cuda.h>

#include "core/tensor_view.h"

namespace infer_dist {

// Describes K or V to the copy engine, so that one copy fetches the first `valid` keys of a box and gives
// zeros for the rest, where unused slots may hold NaN.
//
// The engine gives zeros only outside a tensor's bounds, so the tokens get two axes with the same stride: one
// as long as a box, and one that places it. The axes are (column, row of the box, slot, KV head, page), and
// the origin lies a box before the cache. A copy at (column, box_keys - valid, slot + valid, head, page)
// starts at `slot`, and runs off the second axis after `valid` keys. A page that does not exist gives zeros
// too.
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
