#pragma once

#include <span>

#include "core/program/args.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/gemm/hopper/arguments.h"

namespace infer_dist::kernels {

// Launches the Hopper GEMM of kernel.cuh. It needs an sm_90 GPU.
class HopperGemm {
 public:
  explicit HopperGemm(const CudaContext& context) : context_(context) {}

  // Raises the shared memory limit of the kernels that `launch` may pick for this GEMM and tiling. Call it
  // once before they are launched.
  void prepare(FusedGemm gemm, GemmTiling tiling) const;
  // `later_weights` are those of the next GEMMs, in order. The kernel may prefetch one into L2.
  void launch(FusedGemm gemm, GemmTiling tiling, std::span<const MatrixView> later_weights) const;

 private:
  WeightPrefetch plan_weight_prefetch(std::span<const MatrixView> later_weights, int32_t blocks) const;

  CudaContext context_;
  TensorMapEncoder encoder_;
};

}  // namespace infer_dist::kernels
