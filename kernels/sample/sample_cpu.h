#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

int64_t cpu_sample_workspace(const op::Sample& op, const CpuContext& cpu);
Kernel bind_cpu(const op::Sample& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
