#include "kernels/attention/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperKernel hopper_attention<Bfloat16, 64, 64>();

}  // namespace infer_dist::kernels
