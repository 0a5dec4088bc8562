#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/experts/tiled/arguments.h"
#include "kernels/linear/tiled/block.cuh"

// A block of the tiled kernel whose rows are places in the grouped routes, and each tile's of one expert.

namespace infer_dist {

template <int Rows, Scaling Scales>
struct GroupedBlock : TiledBlock<2, Rows, false, false, Scales> {
  static constexpr bool gathers = true;

  __device__ const GroupedArguments& grouped() const {
    return static_cast<const GroupedArguments&>(this->arguments);
  }

  template <int Height = Rows, typename Body>
  static __device__ void with_height(TileRows rows, const Body& body) {
    constexpr int lower = Height > 128 ? Height - 32 : Height / 2;
    if constexpr (Height > Rows / 4 && Scales != Scaling::blocks) {
      if (rows.count <= lower) return with_height<lower>(rows, body);
    }
    body.template operator()<Height>();
  }

  __device__ int32_t output_row(int32_t row) const { return grouped().routes[row]; }
  __device__ int32_t x_row(int32_t row) const { return output_row(row) / grouped().routes_of_row; }
  __device__ const float* x_scales(int32_t row) const {
    return grouped().layer.scales.x + x_row(row) * this->scale_blocks();
  }

  __device__ const float* weight_scales(TileRows rows, int32_t output) const {
    const int32_t outputs = grouped().expert_outputs;
    const bool is_up = output >= outputs;
    return (is_up ? grouped().up_scales : grouped().layer.scales.weight) +
           int64_t{rows.expert * outputs + output - (is_up ? outputs : 0)} * this->scale_blocks();
  }

  __device__ TileSteps<GroupedBlock::stage_columns> steps() const { return {0, grouped().steps, 0}; }

  // The warp that fetches the weights chooses the tiles, and tells the others through this ring. It has the
  // place of the barriers that only dense layers use.
  __device__ SharedRing tile_ring() const {
    return {this->base + grouped().layout.barriers, GroupedArguments::told_tiles};
  }
  __device__ uint32_t told_tile(uint32_t stage) const {
    return this->base + grouped().layout.bytes + stage * sizeof(uint4);
  }
  static_assert(GroupedArguments::told_tiles * SharedRing::stage_barrier_bytes <=
                TiledLayout::single_barrier_bytes);

  // A tile without rows is the end.
  __device__ void tell(SharedRing& ring, int32_t first_pair, TileRows rows) const {
    ring.await_empty();
    if (elect_lane()) {
      store_shared(told_tile(ring.stage()), make_uint4(first_pair, rows.first, rows.count, rows.expert));
      ring.full().arrive();
    }
    ring.advance();
  }

  template <typename Body>
  __device__ void for_each_tile(const Body& body) const {
    await_earlier_kernels();
#pragma unroll 1
    for (SharedRing ring = tile_ring();; ring.advance()) {
      ring.await_full();
      const uint4 told = load_shared_word(told_tile(ring.stage()));
      const int32_t first_pair = uniform(told.x);
      const TileRows rows{uniform(told.y), uniform(told.z), uniform(told.w)};
      ring.empty().arrive();
      if (rows.count == 0) return;
      body(first_pair, rows);
    }
  }
};

}  // namespace infer_dist
