// Replaces the cuDNN convolutions in a build without cuDNN's headers.

#include "kernels/tensor/cuda/cudnn_convolution.h"

namespace infer_dist::kernels {

std::unique_ptr<CudnnConvolutions> make_cudnn_convolutions(const CudaContext&) { return nullptr; }

}  // namespace infer_dist::kernels
