#pragma once

#include "kernels/gemm/hopper/consumer.cuh"
#include "kernels/moe/hopper/producer.cuh"

// The grouped GEMM for MoE layers on Hopper. It has the dense kernel's consumers and epilogue
// (kernels/gemm/hopper/kernel.cuh), and producers of its own: one warp claims tiles and loads their expert's
// weights by TMA, two gather the routed rows of x, and one fences those for wgmma. The epilogue scatters each
// result to its route's row. K is never split.

namespace infer_dist::kernels {

template <typename T, typename Block>
__global__ void __launch_bounds__(Block::consumer_threads + warpgroup_size, 1)
    hopper_grouped_gemm_kernel(const __grid_constant__ GroupedArguments arguments) {
  extern __shared__ __align__(1024) std::byte grouped_shared[];
  const Block block{{arguments, shared_address(grouped_shared), 0}};
  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  constexpr int consumer_warps = Block::consumer_threads / warp_size;
  if (threadIdx.x == 0) {
    prefetch_tensor_map(arguments.weight);
    prefetch_tensor_map(arguments.up);
    block.weight_ring().init(consumer_warps, 2);
    block.x_ring().init(1, gathering_threads);
    block.tile_queue().init((consumer_warps + 3) * warp_size);
    fence_async_proxy();
  }
  __syncthreads();
  constexpr bool moves_registers = Block::rows > GroupedArguments::few_rows;
  if (warp >= consumer_warps) {
    if (moves_registers) setmaxnreg_dec<72>();
    if (warp == consumer_warps) produce_expert_weights(block);
    if (warp == consumer_warps + 1) fence_gathered_x(block);
    if (warp > consumer_warps + 1) gather_x(block);
  } else {
    if (moves_registers) setmaxnreg_inc<216>();
    consume_tiles<T>(block, warp / (warpgroup_size / warp_size), grouped_shared);
  }
}

template <typename T, Scaling Scales>
GroupedKernel grouped_kernel_of(bool few) {
  return few ? hopper_grouped_gemm_kernel<T, GroupedBlock<GroupedArguments::few_rows, Scales>>
             : hopper_grouped_gemm_kernel<T, GroupedBlock<GroupedArguments::many_rows(Scales), Scales>>;
}

template <DType Type>
GroupedKernel find_grouped_kernel(bool few, Scaling scaling) {
  using T = std::conditional_t<Type == DType::bfloat16, Bfloat16, Float16>;
  if (scaling == Scaling::none) return grouped_kernel_of<T, Scaling::none>(few);
  return scaling == Scaling::rows ? grouped_kernel_of<T, Scaling::rows>(few)
                                  : grouped_kernel_of<T, Scaling::blocks>(few);
}

}  // namespace infer_dist::kernels
