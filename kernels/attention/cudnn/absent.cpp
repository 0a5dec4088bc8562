// Replaces the cuDNN backend in a build without cuDNN's headers.

#include "core/base/error.h"
#include "kernels/attention/cudnn/backend.h"

namespace infer_dist::kernels {

std::unique_ptr<AttentionKernels> make_cudnn_attention(const AttentionSpec&, const AttentionOptions&,
                                                       const CudaContext&) {
  throw InputError("this build has no cuDNN attention backend: configure it with -DINFER_DIST_CUDNN=ON");
}

}  // namespace infer_dist::kernels
