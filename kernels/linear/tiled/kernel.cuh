#pragma once

#include "kernels/linear/tiled/fetch.cuh"
#include "kernels/linear/tiled/multiply.cuh"

// Linear layers on Hopper. The copy engine fills a ring of stages, and one or two warpgroups multiply them.

namespace infer_dist {

template <typename T, typename Block>
__global__ void __launch_bounds__(Block::multiplying_threads + warpgroup_size, 1)
    tiled_linear_kernel(const __grid_constant__ TiledArguments arguments) {
  extern __shared__ __align__(1024) std::byte tiled_shared[];
  const LinearTiling& tiling = arguments.tiling;
  const Block block{arguments, shared_address(tiled_shared), blockIdx.x % (tiling.splits * tiling.sharers)};
  const int warp = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warp_size), 0);
  constexpr int multiplying_warps = Block::multiplying_threads / warp_size;
  if (warp == multiplying_warps && elect_lane()) {
    prefetch_map(arguments.weight);
    if (!Block::lone) prefetch_map(arguments.x);
  }
  if (warp == 0 && elect_lane()) {
    block.weight_ring().start(multiplying_warps * tiling.sharers);
    block.x_ring().start(1);
    block.stages_idle().start(multiplying_warps * tiling.splits);
    block.sums_arrived().start(1);
    block.finished().start(1);
    publish_barriers();
    publish_shared();
  }
  __syncthreads();
  const bool is_cluster = tiling.sharers * tiling.splits > 1;
  if (is_cluster) arrive_in_cluster();

  // Wide tiles need the registers that the fetching warps can spare.
  constexpr bool moves_registers =
      Block::groups > 1 && (Block::rows > 128 || Block::scaling == Scaling::blocks);
  if (warp >= multiplying_warps) {
    if (moves_registers) shrink_registers<40>();
    // Unless they share x, these warps touch no other block, and can begin at once.
    if (tiling.sharers > 1) await_cluster();
    if (warp == multiplying_warps) fetch_weights(block);
    if (warp == multiplying_warps + 1 && !Block::lone) fetch_x(block);
    if (tiling.splits > 1) await_cluster();
    return;
  }
  if (moves_registers) grow_registers<232>();
  if (is_cluster) await_cluster();
  multiply_tiles<T>(block, warp / (warpgroup_size / warp_size), tiled_shared);
  if (threadIdx.x == 0) block.finished().arrive();
  // Its sharers still release stages in this block.
  if (tiling.sharers > 1) {
    arrive_in_cluster();
    await_cluster();
  }
}

template <typename T, Scaling Scales, int Groups, bool Halved, int... Rows>
TiledKernel tiled_kernel_among(int32_t rows) {
  TiledKernel found = nullptr;
  ((found = rows == Rows ? tiled_linear_kernel<T, TiledBlock<Groups, Rows, false, Halved, Scales>> : found),
   ...);
  return found;
}

template <DType Type, Scaling Scales>
TiledKernel find_tiled_kernel(const LinearTiling& tiling, bool lone) {
  using T = std::conditional_t<Type == DType::bfloat16, Bfloat16, Float16>;
  if constexpr (Scales == Scaling::blocks) {
    return tiling.groups == 1 ? tiled_kernel_among<T, Scales, 1, false, 8, 32, 64>(tiling.rows)
                              : tiled_kernel_among<T, Scales, 2, false, 128>(tiling.rows);
  } else {
    if (lone && tiling.halved) return tiled_linear_kernel<T, TiledBlock<1, 8, true, true, Scales>>;
    if (lone) return tiled_linear_kernel<T, TiledBlock<1, 8, true, false, Scales>>;
    if (tiling.halved) return tiled_kernel_among<T, Scales, 1, true, 8, 16, 32>(tiling.rows);
    return tiling.groups == 1
               ? tiled_kernel_among<T, Scales, 1, false, 8, 16, 32, 64, 128>(tiling.rows)
               : tiled_kernel_among<T, Scales, 2, false, 96, 128, 160, 192, 224, 256>(tiling.rows);
  }
}

}  // namespace infer_dist
