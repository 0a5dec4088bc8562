#pragma once

#include "kernels/linear/tiled/fetch.cuh"
#include "kernels/linear/tiled/join.cuh"
#include "kernels/linear/tiled/results.cuh"

// Linear layers on Hopper. The copy engine fills a ring of stages, and one or two warpgroups multiply them.
// The weight is the tensor cores' first operand, so a tile can have as few as 8 rows of x.

namespace infer_dist {

template <typename T, typename Block>
__device__ void stage_lone_row(const Block& block, const TileSteps<Block::stage_columns>& steps,
                               std::byte* shared) {
  const FusedLinear& layer = block.arguments.layer;
  static_assert(Block::multiplying_threads == lone_norm_threads);
  const LoneRowNorm<T> norm(layer.norm, layer.width);
  T* row = reinterpret_cast<T*>(shared + block.arguments.layout.x);
  // The last stage may reach past the row.
  for (int32_t column = threadIdx.x; column < Block::stage_columns; column += Block::multiplying_threads)
    row[layer.width + column] = T{};
  await_earlier_kernels();
  const T* x = layer.x.row<T>(0);
  if (layer.norm.weight != nullptr) {
    norm.apply(x, row, reinterpret_cast<float*>(shared + block.arguments.layout.staging), blockIdx.x == 0);
  } else {
    const int32_t end = min((steps.first + steps.count) * Block::stage_columns, layer.width);
    for (int32_t column = steps.first * Block::stage_columns + threadIdx.x * word_elements; column < end;
         column += Block::multiplying_threads * word_elements) {
      copy_async(shared_address(row + column), x + column, true);
    }
    commit_copies();
    await_copies<0>();
  }
  publish_shared();
  meet_at(decltype(norm)::barrier, Block::multiplying_threads);
}

template <typename T, typename Block>
__device__ void multiply_tiles(const Block& block, int group, std::byte* shared) {
  const LinearTiling& tiling = block.tiling();
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  SharedRing weights = block.weight_ring();
  SharedRing x = block.x_ring();
  const auto release = [&](SharedBarrier stage) {
    if (tiling.sharers == 1) {
      if (lane == 0) stage.arrive();
    } else if (lane < tiling.sharers) {
      stage.arrive_in(lane);
    }
  };
  // A tall tile's results leave during the next tile, and have left by its end.
  constexpr bool defers = Block::rows > 64;

  using Results = TileResults<T, Block>;
  Results results(block, group);
  const auto steps = block.steps();
  const int32_t rounds_each = steps.count >= Results::most_rounds ? 1 : Results::most_rounds;

  bool is_first = true;
  block.for_each_tile([&](int32_t first_pair, TileRows rows) {
    // Only now, since finding the first tile takes several divisions.
    if (is_first) {
      if constexpr (Block::lone) stage_lone_row<T>(block, steps, shared);
      if (!Block::lone) await_earlier_kernels();
    }
    is_first = false;
    results.expect(first_pair, rows);
    typename Block::Sums sums;
    SharedBarrier last_stage{};
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      weights.await_full();
      if (!Block::lone) x.await_full();
      const SharedMatrix a(block.weight_stage(weights.stage()) + group * TiledLayout::group_slab_bytes, 0);
      const SharedMatrix b(block.x_stage(weights.stage()), 0);
      const uint32_t row = block.x_stage(0) + steps.column(step) * sizeof(T);
      begin_products();
#pragma unroll
      for (int slab = 0; slab < Block::slabs; ++slab) {
#pragma unroll
        for (int bytes = 0; bytes < TiledLayout::slab_row_bytes; bytes += 32) {
          multiply_transposed<T, Block::rows>(
              sums, a.descriptor(slab * Block::weight_slab_bytes + bytes),
              Block::lone ? lone_row_descriptor(row + slab * TiledLayout::slab_row_bytes + bytes)
                          : b.descriptor(slab * Block::x_slab_bytes + bytes),
              bytes > 0 || slab > 0 || step > 0);
        }
      }
      commit_products();
      await_products<1>();
      if (step > 0) release(last_stage);
      last_stage = weights.empty();
      weights.advance();
      x.advance();
      if (defers) results.store(rounds_each);
    }
    await_products<0>();
    pin(sums);
    release(last_stage);
    if (tiling.splits > 1) rows = join_splits(block, sums, rows);
    results.take(sums, first_pair, rows);
    if (!defers) results.store(Results::most_rounds);
  });
  if (defers) results.store(Results::most_rounds);
  if (threadIdx.x == 0) block.finished().arrive();
  // Its sharers still release stages in this block.
  if (tiling.sharers > 1) {
    arrive_in_cluster();
    await_cluster();
  }
}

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
  constexpr bool moves_registers = Block::groups > 1 && Block::rows > 128;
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
}

template <typename T, int Groups, bool Halved, int... Rows>
TiledKernel tiled_kernel_among(int32_t rows) {
  TiledKernel found = nullptr;
  ((found = rows == Rows ? tiled_linear_kernel<T, TiledBlock<Groups, Rows, false, Halved>> : found), ...);
  return found;
}

template <typename T>
TiledKernel find_tiled_kernel(const LinearTiling& tiling, bool lone) {
  if (lone && tiling.halved) return tiled_linear_kernel<T, TiledBlock<1, 8, true, true>>;
  if (lone) return tiled_linear_kernel<T, TiledBlock<1, 8, true, false>>;
  if (tiling.halved) return tiled_kernel_among<T, 1, true, 8, 16, 32>(tiling.rows);
  return tiling.groups == 1 ? tiled_kernel_among<T, 1, false, 8, 16, 32, 64, 128>(tiling.rows)
                            : tiled_kernel_among<T, 2, false, 96, 128, 160, 192, 224, 256>(tiling.rows);
}

}  // namespace infer_dist
