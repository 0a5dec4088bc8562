#pragma once

#include "kernels/gemm/hopper/consumer.cuh"
#include "kernels/gemm/hopper/producer.cuh"

// Linear layers on Hopper. The copy engine fills a ring of stages, and one or two warpgroups multiply them.

namespace infer_dist {

template <typename T, typename Block>
__global__ void __launch_bounds__(Block::consumer_threads + warpgroup_size, 1)
    hopper_gemm_kernel(const __grid_constant__ HopperGemmArguments arguments) {
  extern __shared__ __align__(1024) std::byte gemm_shared[];
  const GemmTiling& tiling = arguments.tiling;
  const Block block{arguments, shared_address(gemm_shared),
                    blockIdx.x % (tiling.k_splits * tiling.multicast_blocks)};
  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  constexpr int consumer_warps = Block::consumer_threads / warp_size;
  if (warp == consumer_warps && elect_one()) {
    prefetch_tensor_map(arguments.weight);
    if (!Block::gemv) prefetch_tensor_map(arguments.x);
  }
  if (warp == 0 && elect_one()) {
    block.weight_ring().init(consumer_warps * tiling.multicast_blocks);
    block.x_ring().init(1);
    block.stages_idle().init(consumer_warps * tiling.k_splits);
    block.sums_arrived().init(1);
    block.finished().init(1);
    fence_mbarrier_init();
    fence_async_proxy();
  }
  __syncthreads();
  const bool is_cluster = tiling.multicast_blocks * tiling.k_splits > 1;
  if (is_cluster) cluster_arrive();

  // Wide tiles need the registers that the fetching warps can spare.
  constexpr bool moves_registers =
      Block::warpgroups > 1 && (Block::rows > 128 || Block::scaling == Scaling::blocks);
  if (warp >= consumer_warps) {
    if (moves_registers) setmaxnreg_dec<40>();
    // Unless they share x, these warps touch no other block, and can begin at once.
    if (tiling.multicast_blocks > 1) cluster_wait();
    if (warp == consumer_warps) produce_weights(block);
    if (warp == consumer_warps + 1 && !Block::gemv) produce_x(block);
    if (tiling.k_splits > 1) cluster_wait();
    return;
  }
  if (moves_registers) setmaxnreg_inc<232>();
  if (is_cluster) cluster_wait();
  consume_tiles<T>(block, warp / (warpgroup_size / warp_size), gemm_shared);
  if (threadIdx.x == 0) block.finished().arrive();
  // Its sharers still release stages in this block.
  if (tiling.multicast_blocks > 1) {
    cluster_arrive();
    cluster_wait();
  }
}

template <typename T, Scaling Scales, int Warpgroups, bool Halved, int... Rows>
HopperGemmKernel gemm_kernel_among(int32_t rows) {
  HopperGemmKernel found = nullptr;
  ((found = rows == Rows ? hopper_gemm_kernel<T, GemmBlock<Warpgroups, Rows, false, Halved, Scales>> : found),
   ...);
  return found;
}

template <DType Type, Scaling Scales>
HopperGemmKernel find_hopper_gemm_kernel(const GemmTiling& tiling, bool gemv) {
  using T = std::conditional_t<Type == DType::bfloat16, Bfloat16, Float16>;
  if constexpr (Scales == Scaling::blocks) {
    return tiling.warpgroups == 1 ? gemm_kernel_among<T, Scales, 1, false, 8, 32, 64>(tiling.rows)
                                  : gemm_kernel_among<T, Scales, 2, false, 128>(tiling.rows);
  } else {
    if (gemv && tiling.halved) return hopper_gemm_kernel<T, GemmBlock<1, 8, true, true, Scales>>;
    if (gemv) return hopper_gemm_kernel<T, GemmBlock<1, 8, true, false, Scales>>;
    if (tiling.halved) return gemm_kernel_among<T, Scales, 1, true, 8, 16, 32>(tiling.rows);
    return tiling.warpgroups == 1
               ? gemm_kernel_among<T, Scales, 1, false, 8, 16, 32, 64, 128>(tiling.rows)
               : gemm_kernel_among<T, Scales, 2, false, 96, 128, 160, 192, 224, 256>(tiling.rows);
  }
}

}  // namespace infer_dist
