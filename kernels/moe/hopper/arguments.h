#pragma once

#include "kernels/gemm/hopper/arguments.h"

namespace infer_dist {

// How many tiles and blocks are done with. Both are zero between launches.
struct TileCounter {
  uint32_t claimed;
  uint32_t finished;
};

// The layer is one expert's, with a row for each route, and with the outputs of `up` after those of a gate.
// Its weight and scales are those of the first expert, whom the others follow.
struct GroupedArguments : HopperGemmArguments {
  static constexpr int tile_queue_stages = 2;  // of 16 bytes each, after the layout
  static constexpr int few_rows = 32;
  static constexpr int many_rows(Scaling scaling) { return scaling == Scaling::blocks ? 128 : 256; }

  CUtensorMap up;  // without a gate, the weight again
  const float* up_scales = nullptr;
  const int32_t* routes = nullptr;
  const int32_t* ends = nullptr;
  int32_t experts = 0;
  int32_t expert_outputs = 0;  // of each matrix
  int32_t routes_per_row = 0;  // of x
  TileCounter* tile_counter = nullptr;
};

using GroupedKernel = void (*)(GroupedArguments);

// For tiles of up to `few_rows` or `many_rows`.
template <DType Type>
GroupedKernel find_grouped_kernel(bool few, Scaling scaling);

}  // namespace infer_dist
