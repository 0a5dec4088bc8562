#pragma once

#include "kernels/attention/mma/decode_kernel.cuh"
#include "kernels/attention/mma/prefill_kernel.cuh"

// Attention with mma.sync and cp.async, for sm_80 and later: one kernel for decode tiles and one for prefill
// tiles.

namespace infer_dist::kernels {

template <typename T, int HeadSize>
MmaKernels mma_attention() {
  using Decode = DecodeShape<T, HeadSize>;
  using Prefill = PrefillShape<T, HeadSize>;
  MmaKernels kernels{
      {decode_attention_kernel<T, HeadSize, false>, Decode::Block::threads, Decode::shared_bytes},
      {prefill_attention_kernel<T, HeadSize, false>, Prefill::threads, Prefill::shared_bytes}};
  if constexpr (has_biased_kernel<T, HeadSize>) {
    kernels.decode.biased_function = decode_attention_kernel<T, HeadSize, true>;
    kernels.prefill.biased_function = prefill_attention_kernel<T, HeadSize, true>;
  }
  return kernels;
}

}  // namespace infer_dist::kernels
