#pragma once

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

// The GEMM for a few rows of x, on any GPU. Its time is that of reading the weight. See kernel.cuh.

namespace infer_dist::kernels {

constexpr int64_t max_skinny_rows = 32;

void launch_skinny_gemm(const FusedGemm& gemm, const CudaContext& context);

}  // namespace infer_dist::kernels
