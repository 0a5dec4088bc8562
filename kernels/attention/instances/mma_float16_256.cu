#include "kernels/attention/mma/instance.cuh"

namespace infer_dist::kernels {

template MmaKernels mma_attention<Float16, 256>();

}  // namespace infer_dist::kernels
