#pragma once

#include "core/program/binding.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// Binds an ExpertLinear to the grouped wgmma GEMM. Empty where that does not run: on other GPUs, and in
// float32.
Kernel bind_hopper_grouped_gemm(const Binding& node, const CudaContext& context);

}  // namespace infer_dist::kernels
