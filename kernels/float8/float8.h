#pragma once

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/moe.h"
#include "core/ops/quantize.h"
#include "core/program/args.h"

// Quantisation to FP8, and the FP8 GEMMs of the CPU and of GPUs before Hopper.

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

void quantize_cpu(const CpuContext& cpu, const Args<op::Quantize>& args);
void scaled_linear_cpu(const CpuContext& cpu, const Args<op::Linear>& args);
void scaled_expert_linear_cpu(const CpuContext& cpu, const Args<op::ExpertLinear>& args);
// The workspace of either CPU GEMM above, for K = `width`.
int64_t scaled_cpu_workspace(const CpuContext& cpu, int64_t width);

void quantize_cuda(const CudaContext& context, const Args<op::Quantize>& args);
// An Activation fused with the Quantize after it, which must have one scale for each row and no padding. The
// Activation's own output is not written.
void activation_quantize_cuda(const CudaContext& context, const Args<op::Activation>& activation,
                              const Args<op::Quantize>& quantize);
void scaled_linear_cuda(const CudaContext& context, const Args<op::Linear>& args);

}  // namespace infer_dist::kernels
