#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

namespace infer_dist {

// cuDNN's fused attention, for the GPU that is current on the calling thread. The context's stream is not
// used. Throws an InputError that names the cause if the build or the machine lacks cuDNN, or cuDNN the case.
std::unique_ptr<AttentionKernels> make_cudnn_attention(const AttentionSpec& spec,
                                                       const AttentionOptions& options,
                                                       const CudaContext& context);

}  // namespace infer_dist
