#pragma once

#include "kernels/backends/cuda_fusion.h"
#include "kernels/cuda/context.h"

// The CUDA kernels that share no state between nodes: all but those of Linear, attention and the collectives.

namespace infer_dist::kernels {

Kernel bind_cuda_kernel(KernelChoice::Kind kind, std::span<const Binding> nodes, const CudaContext& context);
int64_t cuda_workspace(const Op& op, const std::vector<TensorType>& inputs, const CudaContext& context);

}  // namespace infer_dist::kernels
