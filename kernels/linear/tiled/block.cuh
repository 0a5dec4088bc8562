#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/wgmma.cuh"
#include "kernels/linear/tiled/arguments.h"

// What all warps of a block of the tiled kernel agree on: its tiles, and the use of its shared memory.

namespace infer_dist {

// The stages of a tile's width that one block sums. It begins `turn` stages in, and wraps round.
template <int Columns>
struct TileSteps {
  int32_t first;
  int32_t count;
  int32_t turn;

  __device__ int32_t column(int32_t step) const {
    return (first + step + turn - (turn > 0 && step + turn >= count ? count : 0)) * Columns;
  }
};

template <int Groups, int Rows, bool Lone, bool Halved, Scaling Scales>
struct TiledBlock {
  static constexpr LinearTiling shape{.groups = Groups, .rows = Rows, .halved = Halved};
  static constexpr int groups = Groups;
  static constexpr int rows = Rows;
  static constexpr int slabs = TiledLayout::stage_slabs(shape, Lone);
  static constexpr int stage_columns = slabs * TiledLayout::slab_columns;
  static constexpr int octets = Rows / 8;
  using Sums = float[octets][4];
  static constexpr bool lone = Lone;
  static constexpr int multiplying_threads = Groups * warpgroup_size;
  static constexpr int weight_slab_bytes = TiledLayout::weight_slab_bytes(shape);
  static constexpr bool halved = Halved;
  static constexpr Scaling scaling = Scales;
  static constexpr bool scaled = Scales == Scaling::rows;         // at the end of a tile
  static constexpr int group_barrier = 2;                         // and the next, for the second warpgroup
  static constexpr int packed = Scales == Scaling::none ? 1 : 2;  // elements in a column
  static constexpr int x_slab_bytes = Rows * TiledLayout::slab_row_bytes;

  const TiledArguments& arguments;
  uint32_t base;  // of the shared memory
  uint32_t rank;  // in the cluster

  __device__ const LinearTiling& tiling() const { return arguments.tiling; }

  // The grouped product has its own form of these, and of for_each_tile.
  static constexpr bool gathers = false;
  // Calls body<a count of rows that covers the tile's>().
  template <typename Body>
  static __device__ void with_height(TileRows, const Body& body) {
    body.template operator()<Rows>();
  }
  __device__ int32_t output_row(int32_t row) const { return row; }
  __device__ const float* x_scales(int32_t row) const {
    return arguments.layer.scales.x + row * scale_blocks();
  }
  __device__ const float* weight_scales(TileRows, int32_t output) const {
    return arguments.layer.scales.weight + output * scale_blocks();
  }

  __device__ int32_t scale_blocks() const {
    return scaling == Scaling::blocks ? arguments.layer.scales.blocks : 1;
  }

  __device__ SharedBarrier stages_idle() const { return {base + arguments.layout.barriers}; }
  __device__ SharedBarrier sums_arrived() const { return {stages_idle().address + 8}; }
  __device__ SharedBarrier finished() const { return {stages_idle().address + 16}; }

  // A stage is free when the weight's ring says so. That of x only tells when it is full.
  __device__ SharedRing weight_ring() const { return ring(0); }
  __device__ SharedRing x_ring() const { return ring(1); }
  __device__ SharedRing ring(int32_t index) const {
    static_assert(TiledLayout::stage_barrier_bytes == 2 * SharedRing::stage_barrier_bytes);
    const int32_t stages = arguments.layout.stages;
    return {stages_idle().address + TiledLayout::single_barrier_bytes +
                index * stages * SharedRing::stage_barrier_bytes,
            stages};
  }

  __device__ uint32_t weight_stage(uint32_t stage) const { return base + stage * slabs * weight_slab_bytes; }
  __device__ uint32_t x_stage(uint32_t stage) const {
    return base + arguments.layout.x + stage * slabs * x_slab_bytes;
  }

  __device__ TileSteps<stage_columns> steps() const {
    const int32_t splits = tiling().splits;
    const int32_t part = splits > 1 ? static_cast<int32_t>(rank) : 0;
    const int32_t first = part * arguments.steps / splits;
    const int32_t count = (part + 1) * arguments.steps / splits - first;
    // Blocks that all read the same columns at once load the memory's channels unevenly, which costs 0.5%.
    return {first, count, Lone ? static_cast<int32_t>(blockIdx.x) / splits * arguments.stagger % count : 0};
  }

  // Calls body(first pair, rows). A cluster's tiles follow each other through the rows of a band, then
  // through the weight, so that those under way at one time have much in common.
  template <typename Body>
  __device__ void for_each_tile(const Body& body) const {
    constexpr int32_t band = 8;  // row tiles
    const int32_t cluster = tiling().splits * tiling().sharers;
    const int32_t band_units = band * arguments.weight_units;
#pragma unroll 1
    for (int32_t unit = blockIdx.x / cluster; unit < arguments.weight_units * arguments.row_tiles;
         unit += gridDim.x / cluster) {
      const int32_t first_tile = unit / band_units * band;
      const int32_t height = min(band, arguments.row_tiles - first_tile);
      const int32_t weight_tile =
          unit % band_units / height * tiling().sharers + (tiling().sharers > 1 ? rank : 0);
      const int32_t row = (first_tile + unit % band_units % height) * Rows;
      body(weight_tile * Groups * TiledLayout::group_pairs,
           TileRows{row, min(Rows, arguments.layer.rows - row)});
    }
  }
};

}  // namespace infer_dist
