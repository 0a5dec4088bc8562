#pragma once

#include "kernels/cuda/context.h"

// The CUDA kernel of each op, but for linear, which keeps state. They live with their op's family.

namespace infer_dist {

Kernel bind_cuda(const op::BeginStep&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::MapPages&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Embedding&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::SelectRows&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::JoinShards&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Norm&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::AddNorm&, const Binding&, const CudaContext&);
constexpr int64_t widest_cuda_norm = 16384;

Kernel bind_cuda(const op::Add&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Multiply&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Activation&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::GatedActivation&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Rotary&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::AppendKv&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::RotaryAppend&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Attention&, const Binding&, const CudaContext&);
AttentionTiling cuda_attention_tiling(const AttentionShape&, DType, const CudaContext&);
int64_t cuda_attention_workspace(const AttentionShape&, DType, const CudaContext&);
constexpr int32_t largest_cuda_head = 256;

Kernel bind_cuda(const op::Sample&, const Binding&, const CudaContext&);

}  // namespace infer_dist
