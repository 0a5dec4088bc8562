#include "kernels/attention/hopper/instance.cuh"

namespace infer_dist {

template HopperKernel hopper_attention<Float8Cache, 256, 256>();

}  // namespace infer_dist
