#pragma once

#include <cuda.h>

#include "kernels/gemm/fused/gemm.h"
#include "kernels/gemm/hopper/tiling.h"

// The Hopper GEMM's arguments and shared memory layout. kernel.cuh explains the kernel and its terms.

namespace infer_dist::kernels {

// The rows of x that a tile covers.
struct TileRows {
  int32_t first;
  int32_t count;
  int32_t expert = 0;  // only in a grouped GEMM
};

// The layout of a block's shared memory. The fields are byte offsets, and the weight's stages start at 0.
struct GemmSmemLayout {
  static constexpr int slab_columns = 64;
  static constexpr int slab_row_bytes = 128;
  // A warpgroup's 64 weight rows are the first outputs of this many pairs, followed by their second outputs.
  static constexpr int warpgroup_pairs = GemmTiling::warpgroup_outputs / 2;
  static constexpr int warpgroup_slab_bytes = GemmTiling::warpgroup_outputs * slab_row_bytes;
  static constexpr int most_staged_rows = 128;
  static constexpr int single_barrier_bytes = 32;
  static constexpr int stage_barrier_bytes = 32;

  // Slabs per stage. Small tiles get more, since every stage costs a barrier wait.
  static constexpr INFER_DIST_HOST_DEVICE_INLINE int stage_slabs(const GemmTiling& tiling, bool gemv) {
    return gemv || tiling.halved ? 4 : tiling.warpgroups == 1 || tiling.rows <= 96 ? 2 : 1;
  }
  // wgmma always reads 64 weight rows. For a halved tile it reads on into the next slab, and the results for
  // those rows are dropped.
  static constexpr INFER_DIST_HOST_DEVICE_INLINE int weight_slab_bytes(const GemmTiling& tiling) {
    return tiling.halved ? warpgroup_slab_bytes / 2 : tiling.warpgroups * warpgroup_slab_bytes;
  }

  // Takes as many stages as fit in `shared_bytes`. Filling the shared memory also limits the SM to one block.
  // Otherwise two blocks could share an SM while other SMs are idle, and would finish late.
  static GemmSmemLayout of(const FusedGemm& gemm, const GemmTiling& tiling, bool gemv, int32_t shared_bytes);

  int32_t stages = 0;
  int32_t x = 0;         // the stages of x, or a GEMV's whole row
  int32_t x_scales = 0;  // FP8: a tile's row scales, for each warpgroup
  int32_t staging = 0;   // where the epilogue transposes the results
  int32_t barriers = 0;
  int32_t bytes = 0;
};

// Which boxes of a later layer's weight the blocks prefetch into L2 while their producer warps are idle. The
// boxes go down the weight in vertical strips.
struct WeightPrefetch {
  static constexpr int box_rows = 32;
  static constexpr int box_columns = 2 * GemmSmemLayout::slab_columns;

  CUtensorMap weight;
  int32_t boxes = 0;         // the most for each block
  int32_t pause = 0;         // clock cycles between a block's prefetches
  int32_t row_boxes = 0;     // boxes in a strip
  int32_t first_column = 0;  // where the first strip begins
  int32_t pitch = 0;         // columns from one strip to the next
  int32_t width = 0;
};

struct HopperGemmArguments {
  CUtensorMap weight;
  CUtensorMap x;
  WeightPrefetch weight_prefetch;
  FusedGemm gemm;
  GemmTiling tiling;
  GemmSmemLayout layout;
  int32_t weight_units = 0;  // tiles along N; those of a multicast cluster count as one
  int32_t row_tiles = 0;
  int32_t steps = 0;          // main loop iterations: stages along K
  int32_t max_in_flight = 0;  // the most weight stages whose loads may be outstanding
  // In a GEMV, each block starts this many stages further along K than the previous block, and wraps around.
  int32_t stagger = 0;
};

using HopperGemmKernel = void (*)(HopperGemmArguments);

// Returns the kernel for a tiling, or null if none is instantiated. `gemv` picks the single-row form of
// gemv.cuh.
template <DType Type, Scaling Scales>
HopperGemmKernel find_hopper_gemm_kernel(const GemmTiling& tiling, bool gemv);

}  // namespace infer_dist::kernels
