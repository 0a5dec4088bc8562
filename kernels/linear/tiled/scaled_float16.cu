#include "kernels/linear/tiled/kernel.cuh"

namespace infer_dist {

template TiledKernel find_tiled_kernel<DType::float16, Scaling::rows>(const LinearTiling&, bool);
template TiledKernel find_tiled_kernel<DType::float16, Scaling::blocks>(const LinearTiling&, bool);

}  // namespace infer_dist
