#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

AttentionTiling cpu_attention_tiling(const CpuContext& cpu);
int64_t cpu_attention_workspace(const op::Attention& op, const CpuContext& cpu);
Kernel bind_cpu(const op::Attention& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
