#pragma once

#include "kernels/attention/kernels.h"

namespace infer_dist::kernels {

// The attention kernels for the calling thread's current GPU.
std::unique_ptr<AttentionKernels> make_cuda_attention(const AttentionSpec& spec,
                                                      const AttentionOptions& options);

}  // namespace infer_dist::kernels
