#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/linear/tiled/arguments.h"

namespace infer_dist {

// Launches the tiled kernel, on Hopper alone.
class TiledLinears {
 public:
  explicit TiledLinears(const CudaContext& context) : context_(context) {}

  // Whether it can pair the outputs like this.
  static bool takes(const LinearOutput& output);
  // Whether a single row of x fits a block's shared memory, as it must for a fused norm or Quantize.
  static bool holds_lone_row(const FusedLinear& layer);

  // Once before a tiling's first launch with the layer's type and rows.
  void prepare(FusedLinear layer, LinearTiling tiling) const;
  void launch(FusedLinear layer, LinearTiling tiling, std::span<const Operand> later_weights) const;

 private:
  Lookahead plan_lookahead(std::span<const Operand> later_weights, int32_t blocks) const;

  CudaContext context_;
  TensorMapper mapper_;
};

}  // namespace infer_dist
