#pragma once

#include "kernels/linear/tiled/arguments.h"

namespace infer_dist {

// The layer is one expert's, with a row for each route, and with the outputs of `up` after those of a gate.
// Its weight and scales are those of the first expert, whom the others follow.
struct GroupedArguments : TiledArguments {
  static constexpr int few_rows = 32;
  static constexpr int many_rows = 256;

  CUtensorMap up;  // without a gate, the weight again
  const float* up_scales = nullptr;
  const int32_t* routes = nullptr;
  const int32_t* ends = nullptr;
  int32_t experts = 0;
  int32_t expert_outputs = 0;  // of each matrix
  int32_t routes_of_row = 0;   // of x
};

using GroupedKernel = void (*)(GroupedArguments);

// For tiles of up to `few_rows` or `many_rows`.
template <DType Type>
GroupedKernel find_grouped_kernel(int32_t rows, bool scaled);

}  // namespace infer_dist
