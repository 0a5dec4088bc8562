#pragma once

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

// Linear layers for a few rows, whose time is that of reading the weight, on any GPU.

namespace infer_dist {

constexpr int64_t max_skinny_rows = 32;

void launch_skinny_gemm(const FusedGemm& gemm, const CudaContext& context);

}  // namespace infer_dist
