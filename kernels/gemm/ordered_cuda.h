#pragma once

#include "kernels/cuda/context.h"
#include "kernels/gemm/fused/gemm.h"

namespace infer_dist::kernels {

// A GEMM for any GPU that always sums from the first column of K to the last, so that a row's bits do not
// depend on its batch. It fuses only the bias.
void launch_ordered_gemm(const FusedGemm& gemm, const CudaContext& context);

}  // namespace infer_dist::kernels
