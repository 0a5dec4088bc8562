#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cpu/cpu_context.h"

// Runs the items of an attention plan on the CPU, FlashAttention-style: a block of keys at a time.

namespace infer_dist::kernels {

AttentionTiling cpu_attention_tiling(const AttentionOptions& options, const CpuContext& cpu);
int64_t cpu_attention_workspace(const AttentionSpec& spec, const AttentionLayout& layout,
                                const CpuContext& cpu);

// Writes the output and the log-sum-exp.
void attend_on_cpu(const AttentionSpec& spec, const AttentionTiling& tiling, const AttentionTensors& tensors,
                   const AttentionLaunch& launch, const CpuContext& cpu);

}  // namespace infer_dist::kernels
