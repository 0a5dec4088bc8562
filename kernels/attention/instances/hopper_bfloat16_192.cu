#include "kernels/attention/hopper/instance.cuh"

namespace infer_dist {

template HopperKernel hopper_attention<Bfloat16, 192, 128>();

}  // namespace infer_dist
