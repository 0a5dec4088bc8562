#include "kernels/attention/mma/instance.cuh"

namespace infer_dist::kernels {

template MmaKernels mma_attention<Float16, 64>();

}  // namespace infer_dist::kernels
