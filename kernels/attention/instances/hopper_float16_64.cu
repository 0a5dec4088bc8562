#include "kernels/attention/hopper/instance.cuh"

namespace infer_dist {

template HopperKernel hopper_attention<Float16, 64, 64>();

}  // namespace infer_dist
