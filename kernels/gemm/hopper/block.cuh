#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/wgmma.cuh"
#include "kernels/gemm/hopper/arguments.h"

// What the producer and consumer warps of a block share: its sequence of tiles, and its shared memory.

namespace infer_dist::kernels {

// The stages along K that one block sums: `count` of them from `first`. It starts `rotation` stages into that
// range, and wraps around.
template <int Columns>
struct KRange {
  int32_t first;
  int32_t count;
  int32_t rotation;

  __device__ int32_t column(int32_t step) const {
    return (first + step + rotation - (rotation > 0 && step + rotation >= count ? count : 0)) * Columns;
  }
};

template <int Warpgroups, int Rows, bool Gemv, bool Halved, Scaling Scales>
struct GemmBlock {
  static constexpr GemmTiling shape{.warpgroups = Warpgroups, .rows = Rows, .halved = Halved};
  static constexpr int warpgroups = Warpgroups;
  static constexpr int rows = Rows;
  static constexpr int slabs = GemmSmemLayout::stage_slabs(shape, Gemv);
  static constexpr int stage_columns = slabs * GemmSmemLayout::slab_columns;
  // An accumulator fragment covers 8 rows of x.
  static constexpr int fragments = Rows / 8;
  using Accumulators = float[fragments][4];
  static constexpr bool gemv = Gemv;
  static constexpr int consumer_threads = Warpgroups * warpgroup_size;
  static constexpr int weight_slab_bytes = GemmSmemLayout::weight_slab_bytes(shape);
  static constexpr bool halved = Halved;
  static constexpr Scaling scaling = Scales;
  static constexpr bool scaled = Scales == Scaling::rows;  // per-row scales, applied in the epilogue
  // The named barrier of the first warpgroup; the second uses the next.
  static constexpr int warpgroup_barrier = 2;
  static constexpr int packed = Scales == Scaling::none ? 1 : 2;  // elements per 16-bit column
  static constexpr int x_slab_bytes = Rows * GemmSmemLayout::slab_row_bytes;

  const HopperGemmArguments& arguments;
  uint32_t base;  // address of the block's shared memory
  uint32_t rank;  // the block's rank in its cluster

  __device__ const GemmTiling& tiling() const { return arguments.tiling; }

  // GroupedBlock (kernels/moe/hopper/block.cuh) derives from this struct, and has its own versions of the
  // members from here to weight_scales, and of `steps` and for_each_tile.
  static constexpr bool gathers = false;
  // Calls body<Height>() with a compile-time row count that covers the tile.
  template <typename Body>
  static __device__ void with_height(TileRows, const Body& body) {
    body.template operator()<Rows>();
  }
  __device__ int32_t output_row(int32_t row) const { return row; }
  __device__ const float* x_scales(int32_t row) const {
    return arguments.gemm.scales.x + row * scale_blocks();
  }
  __device__ const float* weight_scales(TileRows, int32_t output) const {
    return arguments.gemm.scales.weight + output * scale_blocks();
  }

  __device__ int32_t scale_blocks() const {
    return scaling == Scaling::blocks ? arguments.gemm.scales.blocks : 1;
  }

  // `stages_idle` and `sums_arrived` synchronise the split-K reduction (split_k.cuh). `finished` tells the
  // weight producer that the consumers are done, so that it stops prefetching.
  __device__ Mbarrier stages_idle() const { return {base + arguments.layout.barriers}; }
  __device__ Mbarrier sums_arrived() const { return {stages_idle().address + 8}; }
  __device__ Mbarrier finished() const { return {stages_idle().address + 16}; }

  // The weight's ring and x's ring have the same number of stages, and advance together. Consumers arrive
  // only at the "empty" barriers of the weight's ring, which both producers wait on. Of x's ring, only the
  // "full" barriers are used.
  __device__ StageRing weight_ring() const { return ring(0); }
  __device__ StageRing x_ring() const { return ring(1); }
  __device__ StageRing ring(int32_t index) const {
    static_assert(GemmSmemLayout::stage_barrier_bytes == 2 * StageRing::stage_barrier_bytes);
    const int32_t stages = arguments.layout.stages;
    return {stages_idle().address + GemmSmemLayout::single_barrier_bytes +
                index * stages * StageRing::stage_barrier_bytes,
            stages};
  }

  __device__ uint32_t weight_stage(uint32_t stage) const { return base + stage * slabs * weight_slab_bytes; }
  __device__ uint32_t x_stage(uint32_t stage) const {
    return base + arguments.layout.x + stage * slabs * x_slab_bytes;
  }

  __device__ KRange<stage_columns> steps() const {
    const int32_t k_splits = tiling().k_splits;
    const int32_t part = k_splits > 1 ? static_cast<int32_t>(rank) : 0;
    const int32_t first = part * arguments.steps / k_splits;
    const int32_t count = (part + 1) * arguments.steps / k_splits - first;
    // A GEMV's blocks start at different columns. Reading the same columns at once would load the memory
    // channels unevenly, which costs 0.5%.
    return {first, count, Gemv ? static_cast<int32_t>(blockIdx.x) / k_splits * arguments.stagger % count : 0};
  }

  // The persistent tile scheduler: calls body(first output pair, rows) for each tile of this block. Tiles are
  // numbered down a band of rows first and then along N, so that tiles that run together share operands in
  // L2.
  template <typename Body>
  __device__ void for_each_tile(const Body& body) const {
    constexpr int32_t band = 8;  // row tiles in a band
    const int32_t cluster = tiling().k_splits * tiling().multicast_blocks;
    const int32_t band_units = band * arguments.weight_units;
#pragma unroll 1
    for (int32_t unit = blockIdx.x / cluster; unit < arguments.weight_units * arguments.row_tiles;
         unit += gridDim.x / cluster) {
      const int32_t first_tile = unit / band_units * band;
      const int32_t height = min(band, arguments.row_tiles - first_tile);
      const int32_t weight_tile =
          unit % band_units / height * tiling().multicast_blocks + (tiling().multicast_blocks > 1 ? rank : 0);
      const int32_t row = (first_tile + unit % band_units % height) * Rows;
      body(weight_tile * Warpgroups * GemmSmemLayout::warpgroup_pairs,
           TileRows{row, min(Rows, arguments.gemm.rows - row)});
    }
  }
};

}  // namespace infer_dist::kernels
