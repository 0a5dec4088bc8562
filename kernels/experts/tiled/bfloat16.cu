#include "kernels/experts/tiled/kernel.cuh"

namespace infer_dist {

template GroupedKernel find_grouped_kernel<DType::bfloat16>(int32_t, bool);

}  // namespace infer_dist
