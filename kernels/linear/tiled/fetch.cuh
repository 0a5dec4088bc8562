#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/linear/tiled/block.cuh"

// The two warps of a block that fill its stages, one with the weight and one with x.

namespace infer_dist {

// Asks for boxes of a later weight at the pace of the memory. A burst would hold up the kernel that is
// awaited.
class LookaheadCursor {
 public:
  __device__ explicit LookaheadCursor(const Lookahead& plan) : plan_(plan), left_(plan.boxes) {}

  // It also returns when there is nothing left to ask for.
  template <typename Condition>
  __device__ void run_until(const Condition& condition) {
    while (left_ > 0 && !__any_sync(all_lanes, condition())) {
      const auto now = static_cast<uint32_t>(clock());
      if (!__any_sync(all_lanes, now - last_ >= static_cast<uint32_t>(plan_.pause))) continue;
      last_ = now;
      const int32_t column = plan_.first_column + box_ / plan_.row_boxes * plan_.pitch;
      const int32_t row = box_ % plan_.row_boxes * Lookahead::box_rows;
      left_ = column < plan_.width ? left_ - 1 : 0;
      if (column < plan_.width && elect_lane()) {
#pragma unroll
        for (int slab = 0; slab < Lookahead::box_columns; slab += TiledLayout::slab_columns)
          prefetch_box(plan_.weight, column + slab, row);
      }
      box_ += static_cast<int32_t>(gridDim.x);
    }
  }

 private:
  const Lookahead& plan_;
  int32_t left_;
  int32_t box_ = static_cast<int32_t>(blockIdx.x);
  uint32_t last_ = 0;
};

// It needs nothing of the kernels before, so it fills the stages while they end.
template <typename Block>
__device__ void fetch_weights(const Block& block) {
  const TiledArguments& arguments = block.arguments;
  const LinearOutput& output = arguments.layer.output;
  const uint64_t policy = cache_policy(arguments.row_tiles == 1);
  SharedRing ring = block.weight_ring();
  SharedRing oldest = ring;  // of the stages that are on their way
  int32_t issued = 0;
  LookaheadCursor lookahead(arguments.lookahead);
  admit_next_kernel();
  const auto steps = block.steps();
  block.for_each_tile([&](int32_t first_pair, TileRows) {
    const int32_t first = output.first_of(first_pair);
    // See map_weight.
    const bool is_one_run = Block::halved || output.span == TiledLayout::group_pairs;
    const int32_t row = is_one_run ? first : 0;
    const int32_t run = is_one_run ? 0 : first / TiledLayout::group_pairs;
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      if (issued++ >= arguments.window) {
        oldest.await_full();
        oldest.advance();
      }
      lookahead.run_until([&] { return ring.is_empty(); });
      ring.await_empty();
      if (elect_lane()) {
        ring.full().arrive_expecting(Block::slabs * Block::weight_slab_bytes);
#pragma unroll
        for (int slab = 0; slab < Block::slabs; ++slab) {
          copy_box(block.weight_stage(ring.stage()) + slab * Block::weight_slab_bytes, arguments.weight,
                   {steps.column(step) + slab * TiledLayout::slab_columns, row, 0, run}, ring.full(), policy);
        }
      }
      ring.advance();
    }
  });
  for (int32_t left = min(issued, arguments.window); left > arguments.window / 2; --left) {
    oldest.await_full();
    oldest.advance();
  }
  lookahead.run_until([&] { return block.finished().has_ended(0); });
}

// Sharers each fetch a part of the rows, for all.
template <typename Block>
__device__ void fetch_x(const Block& block) {
  const CUtensorMap& map = block.arguments.x;
  const int32_t sharers = block.tiling().sharers;
  const int32_t own_row = sharers > 1 ? block.rank * (Block::rows / sharers) : 0;
  SharedRing freed = block.weight_ring();
  SharedRing ring = block.x_ring();
  const auto steps = block.steps();
  block.for_each_tile([&](int32_t, TileRows rows) {
    await_earlier_kernels();
#pragma unroll 1
    for (int32_t step = 0; step < steps.count; ++step) {
      freed.await_empty();
      if (elect_lane()) {
        ring.full().arrive_expecting(Block::slabs * Block::x_slab_bytes);
#pragma unroll
        for (int slab = 0; slab < Block::slabs; ++slab) {
          const uint32_t destination = block.x_stage(ring.stage()) + slab * Block::x_slab_bytes +
                                       own_row * TiledLayout::slab_row_bytes;
          const int32_t first = steps.column(step) + slab * TiledLayout::slab_columns;
          if (sharers > 1) {
            broadcast_box(destination, map, first, rows.first + own_row, ring.full(), (1 << sharers) - 1);
          } else {
            copy_box(destination, map, first, rows.first, ring.full());
          }
        }
      }
      freed.advance();
      ring.advance();
    }
  });
}

}  // namespace infer_dist
