#pragma once

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist {

// A plain layer on any GPU, with each sum taken from the first column to the last.
void launch_ordered_gemm(const FusedGemm& gemm, const CudaContext& context);

}  // namespace infer_dist
