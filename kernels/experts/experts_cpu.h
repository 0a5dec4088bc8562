#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Route&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::GroupRoutes&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::ExpertLinear&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::SumExperts&, const Binding&, const CpuContext&);

int64_t cpu_expert_workspace(const MatrixType& x, const CpuContext& cpu);

}  // namespace infer_dist
