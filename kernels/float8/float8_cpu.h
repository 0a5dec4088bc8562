#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Quantize&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::ScaledLinear&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::ScaledExpertLinear&, const Binding&, const CpuContext&);

// For either product.
int64_t cpu_scaled_workspace(const MatrixType& x, const CpuContext& cpu);

}  // namespace infer_dist
