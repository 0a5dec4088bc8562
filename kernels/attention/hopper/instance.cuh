#pragma once

#include "kernels/attention/hopper/attend.cuh"
#include "kernels/attention/hopper/fetch.cuh"

// Attention on Hopper: one persistent launch, a block on each multiprocessor, for prefill, decoding and the
// merges. Decoding fills few of a product's 64 rows, but is bound by memory all the same, and so gets exactly
// the arithmetic of prefill.

namespace infer_dist {

template <typename T, typename Shape>
__global__ void __launch_bounds__(HopperKernel::threads, 1)
    hopper_attention_kernel(const __grid_constant__ TunedArguments arguments,
                            const __grid_constant__ CacheMaps maps) {
  extern __shared__ __align__(1024) std::byte shared[];
  auto& storage = *reinterpret_cast<typename Shape::Storage*>(shared);
  const int32_t first = arguments.offsets[blockIdx.x];
  const int32_t end = arguments.offsets[blockIdx.x + 1];
  const SharedRing keys = storage.key_ring();
  const SharedRing values = storage.value_ring(arguments.long_decodes);
  if (threadIdx.x == 0) {
    keys.start(attending_groups * group_warps);
    values.start(attending_groups * group_warps);
    for (int group = 0; group < attending_groups; ++group) storage.query_ring(group).start(warpgroup_size);
    for (int ring = 0; ring < 2 && Shape::widens; ++ring) storage.landing_ring(ring == 1).start(1);
    publish_shared();
  }
  __syncthreads();
  if (first == end) {
    // An idle block makes room for the next kernel. One stays, lest this kernel end before the one before it.
    if (blockIdx.x == 0) await_earlier_kernels();
    return;
  }

  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  if (warp < attending_groups * group_warps) {
    grow_registers<224>();
    warm_cache<T>(arguments, arguments.items[first]);
    await_earlier_kernels();
    AttendingGroup<T, Shape>(arguments, storage, warp / group_warps).run(first, end);
  } else {
    shrink_registers<56>();
    const int role = warp % group_warps;
    if (role == 2) {
      fetch_cache<Shape, typename Shape::Keys>(
          arguments, first, end,
          {arguments.k, maps.k, maps.box_keys, cached_columns<T>(arguments.head_size), false},
          shared_address(storage.keys), keys, storage);
    } else if (role == 3) {
      fetch_cache<Shape, typename Shape::Values>(
          arguments, first, end,
          {arguments.v, maps.v, maps.box_keys, cached_columns<T>(arguments.value_size), true},
          shared_address(storage.values), values, storage);
    } else {
      fetch_queries<Shape>(arguments, first, end, 1 - role, storage);
    }
  }
}

template <typename T, int HeadSize, int ValueSize>
HopperKernel hopper_attention() {
  using Shape = HopperShape<T, HeadSize, ValueSize>;
  return {hopper_attention_kernel<T, Shape>, Shape::bytes, Shape::long_decode_bytes, Shape::block_keys};
}

}  // namespace infer_dist
