#pragma once

#include "kernels/experts/tiled/block.cuh"
#include "kernels/linear/tiled/multiply.cuh"

// The grouped product on Hopper: the tiled kernel, with other warps to fill its stages. The copy engine
// brings the weights, but it cannot gather the rows of x.

namespace infer_dist {

// A box is a run of 32 rows: for each warpgroup one of the gate and the same of `up`, or two of the weight.
template <typename Block>
__device__ void fetch_expert_stage(const Block& block, const SharedRing& ring, int32_t first_pair,
                                   int32_t expert, int32_t column) {
  const GroupedArguments& arguments = block.grouped();
  constexpr int run = TiledLayout::group_pairs;
  const bool is_gated = arguments.layer.output.kind == LinearOutput::Kind::gated;
  const uint64_t policy = cache_policy(Block::rows == GroupedArguments::few_rows);
  ring.full().arrive_expecting(Block::slabs * Block::weight_slab_bytes);
#pragma unroll
  for (int box = 0; box < Block::slabs * 4; ++box) {
    const int32_t pair = first_pair + box / 2 % 2 * run;
    copy_box(
        block.weight_stage(ring.stage()) + box * run * TiledLayout::slab_row_bytes,
        box % 2 == 0 ? arguments.weight : arguments.up,
        {column + box / 4 * TiledLayout::slab_columns, is_gated ? pair : 2 * pair + box % 2 * run, expert, 0},
        ring.full(), policy);
  }
}

// By a whole warpgroup, in passes of 16 rows with a thread for each word. Rows past the tile's end keep what
// they held, since their sums are dropped.
template <typename Block>
__device__ void fetch_expert_tiles(const Block& block) {
  const FusedLinear& layer = block.arguments.layer;
  constexpr int pass_rows = warpgroup_size / 8;
  constexpr int passes = Block::rows / pass_rows;
  const auto thread = static_cast<int32_t>(threadIdx.x % warpgroup_size);
  const int32_t lane = thread % warp_size;
  const int32_t own_row = thread / 8;
  const int32_t own_word = own_row * TiledLayout::slab_row_bytes + (thread % 8 ^ own_row % 8) * 16;
  const bool fetches_weights = __shfl_sync(all_lanes, thread, 0) == 0;
  SharedRing weights = block.weight_ring();
  SharedRing x = block.x_ring();
  block.for_each_tile([&](int32_t first_pair, TileRows rows) {
    // The eight lanes of a row each look it up for one pass in eight.
    int32_t sources[(passes + 7) / 8];
#pragma unroll
    for (int i = 0; i < (passes + 7) / 8; ++i)
      sources[i] = block.x_row(rows.first + min((i * 8 + lane % 8) * pass_rows + own_row, rows.count - 1));
#pragma unroll 1
    for (int32_t step = 0; step < block.arguments.steps; ++step) {
      weights.await_empty();
      if (fetches_weights && elect_lane())
        fetch_expert_stage(block, weights, first_pair, rows.expert, step * Block::stage_columns);
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        const int32_t source = __shfl_sync(all_lanes, sources[pass / 8], pass % 8, 8);
#pragma unroll
        for (int slab = 0; slab < Block::slabs; ++slab) {
          const int32_t column = (step * Block::slabs + slab) * TiledLayout::slab_columns + thread % 8 * 8;
          if (pass * pass_rows + own_row >= rows.count) continue;
          copy_async(block.x_stage(x.stage()) + slab * Block::x_slab_bytes +
                         pass * pass_rows * TiledLayout::slab_row_bytes + own_word,
                     layer.x.row<uint16_t>(source) + column, column < layer.width);
        }
      }
      x.full().arrive_after_copies();
      weights.advance();
      x.advance();
    }
  });
  // The barriers have to outlive the copies.
  commit_copies();
  await_copies<0>();
}

template <typename T, typename Block>
__global__ void __launch_bounds__(Block::multiplying_threads + warpgroup_size, 1)
    grouped_tiled_kernel(const __grid_constant__ GroupedArguments arguments) {
  extern __shared__ __align__(1024) std::byte grouped_shared[];
  const Block block{{arguments, shared_address(grouped_shared), 0}};
  const int group = __shfl_sync(all_lanes, static_cast<int>(threadIdx.x / warpgroup_size), 0);
  if (threadIdx.x == 0) {
    prefetch_map(arguments.weight);
    prefetch_map(arguments.up);
    block.weight_ring().start(Block::multiplying_threads / warp_size);
    block.x_ring().start(1, warpgroup_size);
    publish_shared();
  }
  __syncthreads();
  constexpr bool moves_registers = Block::rows > 128;
  if (group == Block::groups) {
    if (moves_registers) shrink_registers<56>();
    fetch_expert_tiles(block);
  } else {
    if (moves_registers) grow_registers<224>();
    multiply_tiles<T>(block, group, grouped_shared);
  }
}

template <DType Type>
GroupedKernel find_grouped_kernel(int32_t rows, bool scaled) {
  using T = std::conditional_t<Type == DType::bfloat16, Bfloat16, Float16>;
  constexpr int few = GroupedArguments::few_rows;
  constexpr int many = GroupedArguments::many_rows;
  if (rows == few)
    return scaled ? grouped_tiled_kernel<T, GroupedBlock<few, true>>
                  : grouped_tiled_kernel<T, GroupedBlock<few, false>>;
  return scaled ? grouped_tiled_kernel<T, GroupedBlock<many, true>>
                : grouped_tiled_kernel<T, GroupedBlock<many, false>>;
}

}  // namespace infer_dist
