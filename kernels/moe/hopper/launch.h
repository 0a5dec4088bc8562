#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

// For an ExpertLinear or a ScaledExpertLinear. Empty off Hopper, and for float32.
Kernel bind_hopper_grouped_gemm(const Binding& binding, const CudaContext& context);

}  // namespace infer_dist
