#pragma once

#include "kernels/cuda/context.h"

// The CUDA kernel of each op, but for linear and attention, which keep state. They live with their op's
// family.

namespace infer_dist {

Kernel bind_cuda(const op::BeginStep&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::MapPages&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Embedding&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::SelectRows&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::JoinShards&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Norm&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::AddNorm&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::GroupedNorm&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Add&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Multiply&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Scale&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::SoftCap&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Activation&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::GatedActivation&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Rotary&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::AppendKv&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::RotaryAppend&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::RotaryTable&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::RotateByTable&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Route&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::GroupRoutes&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ExpertLinear&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::SumExperts&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::Quantize&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ScaledLinear&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ScaledExpertLinear&, const Binding&, const CudaContext&);

Kernel bind_cuda(const op::ProcessLogits&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Rescore&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::Sample&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ProposeTokens&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ChooseTokens&, const Binding&, const CudaContext&);
Kernel bind_cuda(const op::ChooseInNucleus&, const Binding&, const CudaContext&);

// The chains without a linear layer, as in Backend::bind_chain.
Kernel bind_normed_rotary(std::span<const Binding> chain, const CudaContext& context);
Kernel bind_routing(std::span<const Binding> chain, const std::vector<Kernel>& parts,
                    const CudaContext& context);

}  // namespace infer_dist
