#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

int64_t cpu_linear_workspace(const CpuContext& cpu);
Kernel bind_cpu(const op::Linear& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
