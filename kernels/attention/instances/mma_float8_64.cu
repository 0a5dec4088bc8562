#include "kernels/attention/mma/instance.cuh"

namespace infer_dist::kernels {

template MmaKernels mma_attention<Float8Cache, 64>();

}  // namespace infer_dist::kernels
