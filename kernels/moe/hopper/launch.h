#pragma once

#include "core/program/binding.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// Binds an ExpertLinear to the grouped wgmma GEMM. Returns an empty kernel on a GPU that is not a Hopper, and
// for float32.
Kernel bind_hopper_grouped_gemm(const Binding& node, const CudaContext& context);

}  // namespace infer_dist::kernels
