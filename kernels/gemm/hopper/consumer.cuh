#pragma once

#include "kernels/gemm/hopper/accumulate.cuh"
#include "kernels/gemm/hopper/epilogue.cuh"
#include "kernels/gemm/hopper/gemv.cuh"
#include "kernels/gemm/hopper/split_k.cuh"

// The main loop of a consumer warpgroup. For each tile it issues the wgmmas of every stage along K, releases
// a stage once the next one's are under way, and then runs the epilogue.

namespace infer_dist::kernels {

template <typename T, typename Block>
__device__ void consume_tiles(const Block& block, int warpgroup, std::byte* shared) {
  const GemmTiling& tiling = block.tiling();
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  StageRing weights = block.weight_ring();
  StageRing x = block.x_ring();
  const auto release = [&](Mbarrier stage) {
    if (Block::gathers || tiling.multicast_blocks == 1) {
      if (lane == 0) stage.arrive();
    } else if (lane < tiling.multicast_blocks) {
      stage.arrive_remote(lane);
    }
  };
  // A tall tile's stores overlap the next tile's main loop, and are done by the end of it.
  constexpr bool defers = Block::rows > 64;

  using ConsumerEpilogue = TileEpilogue<T, Block>;
  ConsumerEpilogue epilogue(block, warpgroup);
  std::conditional_t<Block::scaling == Scaling::blocks, BlockwiseAccumulation<T, Block>,
                     RunningAccumulation<T, Block>>
      accumulation(block, warpgroup);
  const auto steps = block.steps();
  const int32_t rounds_each =
      steps.count >= ConsumerEpilogue::most_rounds ? 1 : ConsumerEpilogue::most_rounds;

  bool is_first = true;
  block.for_each_tile([&](int32_t first_pair, TileRows rows) {
    epilogue.prefetch_for_outputs(first_pair, rows);
    // The PDL wait comes as late as this so that the tile scheduler's integer divisions for the first tile
    // overlap the previous kernel.
    if (is_first) {
      if constexpr (Block::gemv) epilogue.set_gemv_scale(load_gemv_row<T>(block, steps, shared));
      if (!Block::gemv) pdl_trigger_and_wait();
    }
    is_first = false;
    epilogue.prefetch_for_rows(rows);
    typename Block::Accumulators sums;
    accumulation.begin(sums, rows, epilogue.column_of(first_pair), steps.column(0));
    Mbarrier last_stage{};
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      weights.wait_full();
      if (!Block::gemv && !Block::gathers) x.wait_full();
      Block::with_height(rows, [&]<int Rows>() {
        accumulation.template add<Rows>(sums, weights.stage(), steps.column(step), step == 0);
      });
      wgmma_wait<1>();
      if (step > 0) release(last_stage);
      last_stage = weights.empty();
      weights.advance();
      x.advance();
      if (defers) epilogue.store(rounds_each);
    }
    wgmma_wait<0>();
    fence_registers(sums);
    release(last_stage);
    if (!Block::gathers && tiling.k_splits > 1) rows = reduce_split_k(block, sums, rows);
    epilogue.take(sums, first_pair, rows);
    if (!defers) epilogue.store(ConsumerEpilogue::most_rounds);
  });
  if (defers) epilogue.store(ConsumerEpilogue::most_rounds);
}

}  // namespace infer_dist::kernels
