#pragma once

#include "kernels/cuda/reduce.cuh"
#include "kernels/gemm/hopper/block.cuh"
#include "kernels/moe/hopper/arguments.h"

// The grouped GEMM's version of GemmBlock. A tile's rows are positions in the sorted list of routes, and all
// belong to one expert.

namespace infer_dist::kernels {

template <int Rows, Scaling Scales>
struct GroupedBlock : GemmBlock<2, Rows, false, false, Scales> {
  static constexpr bool gathers = true;

  __device__ const GroupedArguments& grouped() const {
    return static_cast<const GroupedArguments&>(this->arguments);
  }

  // Picks the shortest wgmma height that covers the tile, so that an expert with few routes takes less time.
  template <int Height = Rows, typename Body>
  static __device__ void with_height(TileRows rows, const Body& body) {
    constexpr int lower = Height > 128 ? Height - 32 : Height / 2;
    if constexpr (Height > Rows / 4 && Scales != Scaling::blocks) {
      if (rows.count <= lower) return with_height<lower>(rows, body);
    }
    body.template operator()<Height>();
  }

  __device__ int32_t output_row(int32_t row) const { return grouped().routes[row]; }
  __device__ int32_t x_row(int32_t row) const { return output_row(row) / grouped().routes_per_row; }
  __device__ const float* x_scales(int32_t row) const {
    return grouped().gemm.scales.x + x_row(row) * this->scale_blocks();
  }

  __device__ const float* weight_scales(TileRows rows, int32_t output) const {
    const int32_t outputs = grouped().expert_outputs;
    const bool is_up = output >= outputs;
    return (is_up ? grouped().up_scales : grouped().gemm.scales.weight) +
           int64_t{rows.expert * outputs + output - (is_up ? outputs : 0)} * this->scale_blocks();
  }

  __device__ KRange<GroupedBlock::stage_columns> steps() const { return {0, grouped().steps, 0}; }

  // The weight producer claims the tiles, and passes them to the other warps through this queue. Its barriers
  // reuse the space of the three that only the dense GEMM needs.
  __device__ StageRing tile_queue() const {
    return {this->base + grouped().layout.barriers, GroupedArguments::tile_queue_stages};
  }
  __device__ uint32_t tile_queue_entry(uint32_t stage) const {
    return this->base + grouped().layout.bytes + stage * sizeof(uint4);
  }
  static_assert(GroupedArguments::tile_queue_stages * StageRing::stage_barrier_bytes <=
                GemmSmemLayout::single_barrier_bytes);

  // Adds a tile to the queue. One without rows tells the other warps to stop.
  __device__ void post_tile(StageRing& ring, int32_t first_pair, TileRows rows) const {
    ring.wait_empty();
    if (elect_one()) {
      store_shared(tile_queue_entry(ring.stage()),
                   make_uint4(first_pair, rows.first, rows.count, rows.expert));
      ring.full().arrive();
    }
    ring.advance();
  }

  template <typename Body>
  __device__ void for_each_tile(const Body& body) const {
    pdl_trigger_and_wait();
#pragma unroll 1
    for (StageRing ring = tile_queue();; ring.advance()) {
      ring.wait_full();
      const uint4 posted = load_shared_word(tile_queue_entry(ring.stage()));
      const int32_t first_pair = warp_uniform(posted.x);
      const TileRows rows{warp_uniform(posted.y), warp_uniform(posted.z), warp_uniform(posted.w)};
      ring.empty().arrive();
      if (rows.count == 0) return;
      body(first_pair, rows);
    }
  }
};

}  // namespace infer_dist::kernels
