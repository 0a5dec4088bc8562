#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Add& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Multiply& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Scale& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::SoftCap& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Activation& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::GatedActivation& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
