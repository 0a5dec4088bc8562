#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

// Of `sample`, `rescore`, `propose_tokens` and `choose_tokens`, whose first input is `logits`.
int64_t cpu_sample_workspace(const MatrixType& logits, const CpuContext& cpu);

Kernel bind_cpu(const op::ProcessLogits& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Rescore& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::Sample& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::ProposeTokens& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::ChooseTokens& op, const Binding& binding, const CpuContext& cpu);
Kernel bind_cpu(const op::ChooseInNucleus& op, const Binding& binding, const CpuContext& cpu);

}  // namespace infer_dist
