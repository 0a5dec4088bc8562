#pragma once

#include <cuda.h>

#include "kernels/gemm/fused/gemm.h"
#include "kernels/gemm/hopper/tiling.h"

namespace infer_dist {

struct TileRows {
  int32_t first;
  int32_t count;
  int32_t expert = 0;  // in a grouped product
};

// A block's shared memory, in bytes. The stages of the weight come first.
struct GemmSmemLayout {
  static constexpr int slab_columns = 64;
  static constexpr int slab_row_bytes = 128;
  // A warpgroup's rows of the weight are the first halves of this many pairs, and then the second halves.
  static constexpr int warpgroup_pairs = GemmTiling::warpgroup_outputs / 2;
  static constexpr int warpgroup_slab_bytes = GemmTiling::warpgroup_outputs * slab_row_bytes;
  static constexpr int most_staged_rows = 128;
  static constexpr int single_barrier_bytes = 32;
  static constexpr int stage_barrier_bytes = 32;

  // A small tile's stage has more slabs, since each stage costs a wait.
  static constexpr INFER_DIST_SHARED int stage_slabs(const GemmTiling& tiling, bool gemv) {
    return gemv || tiling.halved ? 4 : tiling.warpgroups == 1 || tiling.rows <= 96 ? 2 : 1;
  }
  // The tensor cores take 64 rows of a halved tile too. They read on into the next slab, and those sums are
  // dropped.
  static constexpr INFER_DIST_SHARED int weight_slab_bytes(const GemmTiling& tiling) {
    return tiling.halved ? warpgroup_slab_bytes / 2 : tiling.warpgroups * warpgroup_slab_bytes;
  }

  // With as many stages as fit. That also keeps a second block off the multiprocessor: blocks that share one
  // while others stand empty end late.
  static GemmSmemLayout of(const FusedGemm& gemm, const GemmTiling& tiling, bool gemv, int32_t shared_bytes);

  int32_t stages = 0;
  int32_t x = 0;         // its stages, or its lone row
  int32_t x_scales = 0;  // of a tile, for each warpgroup
  int32_t staging = 0;   // of the results
  int32_t barriers = 0;
  int32_t bytes = 0;
};

// Boxes of a later layer's weight, which the blocks ask the second-level cache for while they have to wait.
struct WeightPrefetch {
  static constexpr int box_rows = 32;
  static constexpr int box_columns = 2 * GemmSmemLayout::slab_columns;

  CUtensorMap weight;
  int32_t boxes = 0;         // the most for each block
  int32_t pause = 0;         // clock cycles from one to the next
  int32_t row_boxes = 0;     // from the weight's first row to its last
  int32_t first_column = 0;  // of the first such pass
  int32_t pitch = 0;         // columns from one pass to the next
  int32_t width = 0;
};

struct HopperGemmArguments {
  CUtensorMap weight;
  CUtensorMap x;
  WeightPrefetch weight_prefetch;
  FusedGemm gemm;
  GemmTiling tiling;
  GemmSmemLayout layout;
  int32_t weight_units = 0;  // of a tile for each sharer
  int32_t row_tiles = 0;
  int32_t steps = 0;          // stages along the width
  int32_t max_in_flight = 0;  // stages of the weight that may be on their way at once
  // For a lone row, a block begins this many stages further along the width than the block before it.
  int32_t stagger = 0;
};

using HopperGemmKernel = void (*)(HopperGemmArguments);

// Null if there is no such instance. For `gemv`, see gemv_row_bytes.cuh.
template <DType Type, Scaling Scales>
HopperGemmKernel find_hopper_gemm_kernel(const GemmTiling& tiling, bool gemv);

}  // namespace infer_dist
