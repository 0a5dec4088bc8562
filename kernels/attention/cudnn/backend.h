#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// Attention through cuDNN's fused kernels, on the calling thread's current GPU. The context's stream is not
// used. Throws an InputError if the build or the machine lacks cuDNN, or if cuDNN does not support the case.
std::unique_ptr<AttentionKernels> make_cudnn_attention(const AttentionSpec& spec,
                                                       const AttentionOptions& options,
                                                       const CudaContext& context);

}  // namespace infer_dist::kernels
