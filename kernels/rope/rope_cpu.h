#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Rotary& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::AppendKv& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::RotaryAppend& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::RotaryTable& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::RotateByTable& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
