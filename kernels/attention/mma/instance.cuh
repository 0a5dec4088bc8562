#pragma once

#include "kernels/attention/mma/narrow_kernel.cuh"
#include "kernels/attention/mma/wide_kernel.cuh"

namespace infer_dist {

template <typename T, int HeadSize>
MmaKernels mma_attention() {
  using Narrow = NarrowShape<T, HeadSize>;
  using Wide = WideShape<T, HeadSize>;
  return {{narrow_attention_kernel<T, HeadSize>, Narrow::Block::threads, Narrow::shared_bytes},
          {wide_attention_kernel<T, HeadSize>, Wide::threads, Wide::shared_bytes}};
}

}  // namespace infer_dist
