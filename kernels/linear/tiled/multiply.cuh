#pragma once

#include "kernels/linear/tiled/join.cuh"
#include "kernels/linear/tiled/lone_row.cuh"
#include "kernels/linear/tiled/results.cuh"

// The warpgroups that multiply a block's stages. The weight is the tensor cores' first operand, so a tile can
// have as few as 8 rows of x.

namespace infer_dist {

// Starts the products of a stage with the tile's first `Rows` rows. `column` is the stage's first.
template <typename T, int Rows, typename Block>
__device__ void start_stage(const Block& block, typename Block::Sums& sums, int group, uint32_t stage,
                            int32_t column, bool adds) {
  using Element = std::conditional_t<Block::scaled, Float8, T>;
  const SharedMatrix a(block.weight_stage(stage) + group * TiledLayout::group_slab_bytes, 0);
  const SharedMatrix b(block.x_stage(stage), 0);
  const uint32_t row = block.x_stage(0) + column * Block::packed * sizeof(T);
  begin_products();
#pragma unroll
  for (int slab = 0; slab < Block::slabs; ++slab) {
#pragma unroll
    for (int bytes = 0; bytes < TiledLayout::slab_row_bytes; bytes += 32) {
      multiply_transposed<Element, Rows>(
          sums, a.descriptor(slab * Block::weight_slab_bytes + bytes),
          Block::lone
              ? lone_row_descriptor(row + (slab * TiledLayout::slab_row_bytes + bytes) * Block::packed,
                                    16 * Block::packed)
              : b.descriptor(slab * Block::x_slab_bytes + bytes),
          bytes > 0 || slab > 0 || adds);
    }
  }
  commit_products();
}

template <typename T, typename Block>
__device__ void multiply_tiles(const Block& block, int group, std::byte* shared) {
  const LinearTiling& tiling = block.tiling();
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  SharedRing weights = block.weight_ring();
  SharedRing x = block.x_ring();
  const auto release = [&](SharedBarrier stage) {
    if (Block::gathers || tiling.sharers == 1) {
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
    results.expect_outputs(first_pair, rows);
    if (is_first) {
      if constexpr (Block::lone) results.set_lone_scale(stage_lone_row<T>(block, steps, shared));
      if (!Block::lone) await_earlier_kernels();
    }
    is_first = false;
    results.expect_rows(rows);
    typename Block::Sums sums;
    SharedBarrier last_stage{};
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      weights.await_full();
      if (!Block::lone) x.await_full();
      if (Block::gathers) publish_shared();
      Block::with_height(rows, [&]<int Rows>() {
        start_stage<T, Rows>(block, sums, group, weights.stage(), steps.column(step), step > 0);
      });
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
    if (!Block::gathers && tiling.splits > 1) rows = join_splits(block, sums, rows);
    results.take(sums, first_pair, rows);
    if (!defers) results.store(Results::most_rounds);
  });
  if (defers) results.store(Results::most_rounds);
}

}  // namespace infer_dist
