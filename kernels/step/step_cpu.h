#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::BeginStep& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::MapPages& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Embedding& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::SelectRows& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::JoinShards& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
