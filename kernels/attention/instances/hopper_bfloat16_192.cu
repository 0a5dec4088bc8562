#include "kernels/attention/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperKernel hopper_attention<Bfloat16, 192, 128>();

}  // namespace infer_dist::kernels
