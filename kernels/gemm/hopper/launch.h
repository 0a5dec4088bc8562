#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/gemm/hopper/arguments.h"

namespace infer_dist {

// Launches the tiled kernel, on Hopper alone.
class HopperGemm {
 public:
  explicit HopperGemm(const CudaContext& context) : context_(context) {}

  // Whether it can pair the outputs like this.
  static bool supports_epilogue(const Epilogue& epilogue);
  // Whether a single row of x fits a block's shared memory, as it must for a fused norm or Quantize.
  static bool fits_gemv(const FusedGemm& gemm);

  // Once before a tiling's first launch with the layer's type and rows.
  void prepare(FusedGemm gemm, GemmTiling tiling) const;
  void launch(FusedGemm gemm, GemmTiling tiling, std::span<const Operand> later_weights) const;

 private:
  WeightPrefetch plan_weight_prefetch(std::span<const Operand> later_weights, int32_t blocks) const;

  CudaContext context_;
  TensorMapEncoder encoder_;
};

}  // namespace infer_dist
