#pragma once

#include "kernels/gemm/hopper/arguments.h"

namespace infer_dist::kernels {

// The counters of the dynamic tile scheduler: tiles claimed, and blocks that have run out of tiles. The
// kernel leaves both at zero.
struct TileCounter {
  uint32_t claimed;
  uint32_t finished;
};

// `gemm` describes one expert's GEMM, with a row for each route (a token's choice of an expert). With a gate,
// its outputs are the gate's followed by those of `up`. The experts' weights and scales are stacked along the
// rows.
struct GroupedArguments : HopperGemmArguments {
  static constexpr int tile_queue_stages = 2;  // 16 bytes each, stored after the GemmSmemLayout
  static constexpr int few_rows = 32;
  static constexpr int many_rows(Scaling scaling) { return scaling == Scaling::blocks ? 128 : 256; }

  CUtensorMap up;  // the same as `weight` if there is no gate
  const float* up_scales = nullptr;
  // The route numbers sorted by expert, and where each expert's routes end.
  const int32_t* routes = nullptr;
  const int32_t* ends = nullptr;
  int32_t experts = 0;
  int32_t expert_outputs = 0;  // rows of one expert's weight
  int32_t routes_per_row = 0;  // route r reads row r / routes_per_row of x
  TileCounter* tile_counter = nullptr;
};

using GroupedKernel = void (*)(GroupedArguments);

// Returns the kernel for tiles of up to `few_rows` rows if `few`, and otherwise of up to `many_rows`.
template <DType Type>
GroupedKernel find_grouped_kernel(bool few, Scaling scaling);

}  // namespace infer_dist::kernels
