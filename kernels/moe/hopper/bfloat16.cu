#include "kernels/moe/hopper/kernel.cuh"

namespace infer_dist::kernels {

template GroupedKernel find_grouped_kernel<DType::bfloat16>(bool, Scaling);

}  // namespace infer_dist::kernels
