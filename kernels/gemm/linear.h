#pragma once

#include "core/ir/type.h"
#include "core/ops/linear.h"
#include "core/program/args.h"

// The CPU kernel of Linear. For CUDA, see linear_cuda.h.

namespace infer_dist::kernels {

struct CpuContext;

void linear_cpu(const CpuContext& cpu, const Args<op::Linear>& args);
int64_t linear_cpu_workspace(const CpuContext& cpu, const op::Linear::Inputs<TensorType>& in);

}  // namespace infer_dist::kernels
