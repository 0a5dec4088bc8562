#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

// The context's threads must outlive the kernels.
std::unique_ptr<AttentionKernels> make_cpu_attention(const AttentionSpec& spec,
                                                     const AttentionOptions& options, const CpuContext& cpu);

}  // namespace infer_dist
