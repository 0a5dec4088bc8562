#pragma once

#include <cuda.h>

#include "kernels/linear/fused/layer.h"
#include "kernels/linear/tiled/tiling.h"

namespace infer_dist {

struct TileRows {
  int32_t first;
  int32_t count;
  int32_t expert = 0;  // in a grouped product
};

// A block's shared memory, in bytes. The stages of the weight come first.
struct TiledLayout {
  static constexpr int slab_columns = 64;
  static constexpr int slab_row_bytes = 128;
  // A warpgroup's rows of the weight are the first halves of this many pairs, and then the second halves.
  static constexpr int group_pairs = LinearTiling::group_outputs / 2;
  static constexpr int group_slab_bytes = LinearTiling::group_outputs * slab_row_bytes;
  static constexpr int most_staged_rows = 128;
  static constexpr int single_barrier_bytes = 32;
  static constexpr int stage_barrier_bytes = 32;

  // A small tile's stage has more slabs, since each stage costs a wait.
  static constexpr INFER_DIST_SHARED int stage_slabs(const LinearTiling& tiling, bool lone) {
    return lone || tiling.halved ? 4 : tiling.groups == 1 || tiling.rows <= 96 ? 2 : 1;
  }
  // The tensor cores take 64 rows of a halved tile too. They read on into the next slab, and those sums are
  // dropped.
  static constexpr INFER_DIST_SHARED int weight_slab_bytes(const LinearTiling& tiling) {
    return tiling.halved ? group_slab_bytes / 2 : tiling.groups * group_slab_bytes;
  }

  // With as many stages as fit. That also keeps a second block off the multiprocessor: blocks that share one
  // while others stand empty end late.
  static TiledLayout of(const FusedLinear& layer, const LinearTiling& tiling, bool lone,
                        int32_t shared_bytes);

  int32_t stages = 0;
  int32_t x = 0;         // its stages, or its lone row
  int32_t x_scales = 0;  // of a tile, for each warpgroup
  int32_t staging = 0;   // of the results
  int32_t barriers = 0;
  int32_t bytes = 0;
};

// Boxes of a later layer's weight, which the blocks ask the second-level cache for while they have to wait.
struct Lookahead {
  static constexpr int box_rows = 32;
  static constexpr int box_columns = 2 * TiledLayout::slab_columns;

  CUtensorMap weight;
  int32_t boxes = 0;         // the most for each block
  int32_t pause = 0;         // clock cycles from one to the next
  int32_t row_boxes = 0;     // from the weight's first row to its last
  int32_t first_column = 0;  // of the first such pass
  int32_t pitch = 0;         // columns from one pass to the next
  int32_t width = 0;
};

struct TiledArguments {
  CUtensorMap weight;
  CUtensorMap x;
  Lookahead lookahead;
  FusedLinear layer;
  LinearTiling tiling;
  TiledLayout layout;
  int32_t weight_units = 0;  // of a tile for each sharer
  int32_t row_tiles = 0;
  int32_t steps = 0;   // stages along the width
  int32_t window = 0;  // stages of the weight that may be on their way at once
  // For a lone row, a block begins this many stages further along the width than the block before it.
  int32_t stagger = 0;
};

using TiledKernel = void (*)(TiledArguments);

// Null if there is no such instance. For `lone`, see lone_row.cuh.
template <DType Type, Scaling Scales>
TiledKernel find_tiled_kernel(const LinearTiling& tiling, bool lone);

}  // namespace infer_dist
