#pragma once

#include "core/program/binding.h"
#include "kernels/cuda/context.h"
#include "kernels/gemm/cublas_gemm.h"

namespace infer_dist::kernels {

// Binds any op::MatMul to cuBLASLt, followed by a kernel for its activation. float32 is computed in float32,
// never in TF32. The node needs a workspace of `cuda_linear_workspace`.
Kernel bind_cublas_matmul(const Binding& node, const Cublas& library, const CudaContext& context);

}  // namespace infer_dist::kernels
