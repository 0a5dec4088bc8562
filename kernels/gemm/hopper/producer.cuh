#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/gemm/hopper/block.cuh"

// The Hopper GEMM's two producer warps. One loads the weight into the stages by TMA, and the other loads x.

namespace infer_dist::kernels {

// Prefetches a later layer's weight into L2, paced to the memory's bandwidth. A burst would delay the loads
// of the earlier kernel that this block is waiting for.
class WeightPrefetcher {
 public:
  __device__ explicit WeightPrefetcher(const WeightPrefetch& plan) : plan_(plan), left_(plan.boxes) {}

  // Prefetches until the condition holds, or until this block's boxes are used up.
  template <typename Condition>
  __device__ void run_until(const Condition& condition) {
    while (left_ > 0 && !__any_sync(all_lanes, condition())) {
      const auto now = static_cast<uint32_t>(clock());
      if (!__any_sync(all_lanes, now - last_ >= static_cast<uint32_t>(plan_.pause))) continue;
      last_ = now;
      const int32_t column = plan_.first_column + box_ / plan_.row_boxes * plan_.pitch;
      const int32_t row = box_ % plan_.row_boxes * WeightPrefetch::box_rows;
      left_ = column < plan_.width ? left_ - 1 : 0;
      if (column < plan_.width && elect_one()) {
#pragma unroll
        for (int slab = 0; slab < WeightPrefetch::box_columns; slab += GemmSmemLayout::slab_columns)
          tma_prefetch(plan_.weight, column + slab, row);
      }
      box_ += static_cast<int32_t>(gridDim.x);
    }
  }

 private:
  const WeightPrefetch& plan_;
  int32_t left_;
  int32_t box_ = static_cast<int32_t>(blockIdx.x);
  uint32_t last_ = 0;
};

// The weight does not depend on earlier kernels, so this warp skips the PDL wait and fills the stages while
// they finish.
template <typename Block>
__device__ void produce_weights(const Block& block) {
  const HopperGemmArguments& arguments = block.arguments;
  const Epilogue& epilogue = arguments.gemm.epilogue;
  const uint64_t policy = l2_cache_policy(arguments.row_tiles == 1);
  StageRing ring = block.weight_ring();
  StageRing oldest = ring;  // the oldest stage whose load may still be in flight
  int32_t issued = 0;
  WeightPrefetcher weight_prefetch(arguments.weight_prefetch);
  pdl_trigger();
  const auto steps = block.steps();
  block.for_each_tile([&](int32_t first_pair, TileRows) {
    const int32_t first = epilogue.first_of(first_pair);
    // These are the coordinates for the two kinds of tensor map that map_weight makes.
    const bool is_one_run = Block::halved || epilogue.span == GemmSmemLayout::warpgroup_pairs;
    const int32_t row = is_one_run ? first : 0;
    const int32_t run = is_one_run ? 0 : first / GemmSmemLayout::warpgroup_pairs;
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      if (issued++ >= arguments.max_in_flight) {
        oldest.wait_full();
        oldest.advance();
      }
      weight_prefetch.run_until([&] { return ring.is_empty(); });
      ring.wait_empty();
      if (elect_one()) {
        ring.full().arrive_expect_tx(Block::slabs * Block::weight_slab_bytes);
#pragma unroll
        for (int slab = 0; slab < Block::slabs; ++slab) {
          tma_load(block.weight_stage(ring.stage()) + slab * Block::weight_slab_bytes, arguments.weight,
                   {steps.column(step) + slab * GemmSmemLayout::slab_columns, row, 0, run}, ring.full(),
                   policy);
        }
      }
      ring.advance();
    }
  });
  // Once most of the last loads have landed, use the idle memory to prefetch until the consumers finish.
  for (int32_t left = min(issued, arguments.max_in_flight); left > arguments.max_in_flight / 2; --left) {
    oldest.wait_full();
    oldest.advance();
  }
  weight_prefetch.run_until([&] { return block.finished().test_wait(0); });
}

// With multicast, each block of the cluster loads its share of the tile's rows and sends them to all.
template <typename Block>
__device__ void produce_x(const Block& block) {
  const CUtensorMap& map = block.arguments.x;
  const int32_t multicast_blocks = block.tiling().multicast_blocks;
  const int32_t own_row = multicast_blocks > 1 ? block.rank * (Block::rows / multicast_blocks) : 0;
  StageRing freed = block.weight_ring();
  StageRing ring = block.x_ring();
  const auto steps = block.steps();
  block.for_each_tile([&](int32_t, TileRows rows) {
    pdl_trigger_and_wait();
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      freed.wait_empty();
      if (elect_one()) {
        ring.full().arrive_expect_tx(Block::slabs * Block::x_slab_bytes);
#pragma unroll
        for (int slab = 0; slab < Block::slabs; ++slab) {
          const uint32_t destination = block.x_stage(ring.stage()) + slab * Block::x_slab_bytes +
                                       own_row * GemmSmemLayout::slab_row_bytes;
          const int32_t first = steps.column(step) + slab * GemmSmemLayout::slab_columns;
          if (multicast_blocks > 1) {
            tma_load_multicast(destination, map, first, rows.first + own_row, ring.full(),
                               (1 << multicast_blocks) - 1);
          } else {
            tma_load(destination, map, first, rows.first, ring.full());
          }
        }
      }
      freed.advance();
      ring.advance();
    }
  });
}

}  // namespace infer_dist::kernels
