#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cpu/cpu_context.h"

namespace infer_dist::kernels {

// The attention kernels for the CPU. The context's thread pool must outlive them.
std::unique_ptr<AttentionKernels> make_cpu_attention(const AttentionSpec& spec,
                                                     const AttentionOptions& options, const CpuContext& cpu);

}  // namespace infer_dist::kernels
