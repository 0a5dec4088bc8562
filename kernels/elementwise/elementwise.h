#pragma once

#include "core/ops/elementwise.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

void add_cpu(const CpuContext& cpu, const Args<op::Add>& args);
void multiply_cpu(const CpuContext& cpu, const Args<op::Multiply>& args);
void scale_cpu(const CpuContext& cpu, const Args<op::Scale>& args);
void soft_cap_cpu(const CpuContext& cpu, const Args<op::SoftCap>& args);
void activation_cpu(const CpuContext& cpu, const Args<op::Activation>& args);

void add_cuda(const CudaContext& context, const Args<op::Add>& args);
void multiply_cuda(const CudaContext& context, const Args<op::Multiply>& args);
void scale_cuda(const CudaContext& context, const Args<op::Scale>& args);
void soft_cap_cuda(const CudaContext& context, const Args<op::SoftCap>& args);
void activation_cuda(const CudaContext& context, const Args<op::Activation>& args);

}  // namespace infer_dist::kernels
