#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Norm& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::AddNorm& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::GroupedNorm& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
