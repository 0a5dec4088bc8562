#pragma once

#include "kernels/linear/tiled/join.cuh"
#include "kernels/linear/tiled/lone_row.cuh"
#include "kernels/linear/tiled/results.cuh"
#include "kernels/linear/tiled/stage_sums.cuh"

// The warpgroups that multiply a block's stages.

namespace infer_dist {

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
  std::conditional_t<Block::scaling == Scaling::blocks, BlockwiseSums<T, Block>, RunningSums<T, Block>>
      summing(block, group);
  const auto steps = block.steps();
  const int32_t rounds_each = steps.count >= Results::most_rounds ? 1 : Results::most_rounds;

  bool is_first = true;
  block.for_each_tile([&](int32_t first_pair, TileRows rows) {
    results.expect_outputs(first_pair, rows);
    // Only now, since finding the first tile takes several divisions.
    if (is_first) {
      if constexpr (Block::lone) results.set_lone_scale(stage_lone_row<T>(block, steps, shared));
      if (!Block::lone) await_earlier_kernels();
    }
    is_first = false;
    results.expect_rows(rows);
    typename Block::Sums sums;
    summing.begin(sums, rows, results.column_of(first_pair), steps.column(0));
    SharedBarrier last_stage{};
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      weights.await_full();
      if (!Block::lone && !Block::gathers) x.await_full();
      Block::with_height(rows, [&]<int Rows>() {
        summing.template add<Rows>(sums, weights.stage(), steps.column(step), step == 0);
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
