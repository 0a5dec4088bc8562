#pragma once

#include "kernels/attention/hopper/consumer.cuh"
#include "kernels/attention/hopper/producer.cuh"

// Attention on Hopper, in the manner of FlashAttention-3. One persistent launch, with a block on each SM,
// runs the plan's prefill tiles, decode tiles and split-KV merges.
//
// A block is warp-specialised. One warpgroup of producers loads Q, and loads K and V from the paged cache by
// TMA (producer.cuh). Two consumer warpgroups of 64 query rows each run wgmma and the online softmax
// (consumer.cuh), and store the output (epilogue.cuh). With an FP8 cache, a fourth warpgroup converts K and V
// to float16 in between (widen.cuh).
//
// A decode tile fills few of wgmma's 64 rows, which costs nothing since it is memory-bound. In return, decode
// and prefill have exactly the same arithmetic.

namespace infer_dist::kernels {

template <typename T, typename Shape>
__global__ void __launch_bounds__(Shape::threads, 1)
    hopper_attention_kernel(const __grid_constant__ TunedArguments arguments,
                            const __grid_constant__ KvTensorMaps maps) {
  extern __shared__ __align__(1024) std::byte shared[];
  auto& storage = *reinterpret_cast<typename Shape::Storage*>(shared);
  const int32_t first = arguments.offsets[blockIdx.x];
  const int32_t end = arguments.offsets[blockIdx.x + 1];
  const StageRing keys = storage.key_ring();
  const StageRing values = storage.value_ring(arguments.long_decodes);
  if (threadIdx.x == 0) {
    keys.init(consumer_warpgroups * warpgroup_warps, Shape::widens ? widening_warps : 1);
    values.init(consumer_warpgroups * warpgroup_warps, Shape::widens ? widening_warps : 1);
    for (int warpgroup = 0; warpgroup < consumer_warpgroups; ++warpgroup)
      storage.query_ring(warpgroup).init(warpgroup_size);
    for (int ring = 0; ring < 2 && Shape::widens; ++ring)
      storage.landing_ring(ring == 1).init(widening_warps * warp_size, 1 + warp_size);
    fence_async_proxy();
  }
  __syncthreads();
  if (first == end) {
    // Idle blocks exit, to make room for the next kernel. Block 0 waits first, so that this kernel cannot
    // finish before its predecessor.
    if (blockIdx.x == 0) pdl_trigger_and_wait();
    return;
  }

  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  if (warp < consumer_warpgroups * warpgroup_warps) {
    setmaxnreg_inc<Shape::widens ? 208 : 224>();
    prefetch_first_block<T>(arguments, arguments.items[first]);
    pdl_trigger_and_wait();
    AttentionConsumer<T, Shape>(arguments, storage, warp / warpgroup_warps).run(first, end);
  } else if (!Shape::widens || warp < (consumer_warpgroups + 1) * warpgroup_warps) {
    setmaxnreg_dec<56>();
    const int role = warp % warpgroup_warps;
    using Keys = std::conditional_t<Shape::widens, typename Shape::Landed, typename Shape::Keys>;
    using Values = std::conditional_t<Shape::widens, typename Shape::Landed, typename Shape::Values>;
    if (role == 2) {
      produce_kv<Keys, Shape::block_keys, Shape::widens>(
          arguments, first, end,
          {arguments.k, maps.k, maps.box_keys, cached_columns<T>(arguments.head_size), false},
          Shape::widens ? storage.landing(false) : shared_address(storage.keys),
          Shape::widens ? storage.landing_ring(false) : keys);
    } else if (role == 3) {
      produce_kv<Values, Shape::block_keys, Shape::widens>(
          arguments, first, end,
          {arguments.v, maps.v, maps.box_keys, cached_columns<T>(arguments.value_size), true},
          Shape::widens ? storage.landing(true) : shared_address(storage.values),
          Shape::widens ? storage.landing_ring(true) : values);
    } else {
      produce_queries<Shape>(arguments, first, end, 1 - role, storage);
    }
  } else if constexpr (Shape::widens) {
    setmaxnreg_dec<40>();
    widen_kv<Shape>(arguments, first, end, warp % warpgroup_warps >= widening_warps, storage);
  }
}

template <typename T, int HeadSize, int ValueSize>
HopperKernel hopper_attention() {
  using Shape = HopperShape<T, HeadSize, ValueSize>;
  HopperKernel kernel{hopper_attention_kernel<T, Shape>, Shape::threads, Shape::bytes,
                      Shape::long_decode_bytes, Shape::block_keys};
  if constexpr (has_biased_kernel<T, HeadSize>)
    kernel.biased_function = hopper_attention_kernel<T, HopperShape<T, HeadSize, ValueSize, true>>;
  return kernel;
}

}  // namespace infer_dist::kernels
