#pragma once

#include "kernels/attention/kernels.h"

namespace infer_dist {

// For the GPU that is current on the calling thread.
std::unique_ptr<AttentionKernels> make_cuda_attention(const AttentionSpec& spec,
                                                      const AttentionOptions& options);

}  // namespace infer_dist
