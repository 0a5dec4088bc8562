#pragma once

#include "kernels/gemm/hopper/consumer.cuh"
#include "kernels/gemm/hopper/producer.cuh"

// The Hopper GEMM: y[rows, outputs] = x[rows, width] weight[outputs, width]^T, so M = rows, N = outputs and K
// = width.
//
// It is persistent and warp-specialised. Two producer warps fill a ring of shared memory stages by TMA
// (producer.cuh). One or two consumer warpgroups multiply them with wgmma (consumer.cuh), and apply the
// epilogue (epilogue.cuh). A and B are swapped: the weight is wgmma's 64-row operand, so a tile can have as
// few as 8 rows of x. The blocks of a cluster either split K (split_k.cuh) or share x by TMA multicast. A
// single row is a GEMV, which can also fuse the RMS norm and FP8 quantisation of x (gemv.cuh).
//
// A "slab" is 64 16-bit columns of K, the 128 bytes that TMA swizzles, and a stage holds one to four slabs.
// In FP8, one such column holds two elements. A "pair" is two outputs that the epilogue needs in one thread,
// such as a gate and its up projection; see Epilogue.

namespace infer_dist::kernels {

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

  // The accumulators of large tiles need the registers that the producer warps can spare.
  constexpr bool moves_registers =
      Block::warpgroups > 1 && (Block::rows > 128 || Block::scaling == Scaling::blocks);
  if (warp >= consumer_warps) {
    if (moves_registers) setmaxnreg_dec<40>();
    // Without multicast the producers touch no other block, so they can start before the cluster barrier.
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
  // The cluster's other blocks still arrive at this block's barriers, so it must not exit before them.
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

}  // namespace infer_dist::kernels
