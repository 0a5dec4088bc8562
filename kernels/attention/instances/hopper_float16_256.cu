#include "kernels/attention/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperKernel hopper_attention<Float16, 256, 256>();

}  // namespace infer_dist::kernels
