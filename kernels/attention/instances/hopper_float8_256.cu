#include "kernels/attention/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperKernel hopper_attention<Float8Cache, 256, 256>();

}  // namespace infer_dist::kernels
