#include "kernels/linear/tiled/kernel.cuh"

namespace infer_dist {

template TiledKernel find_tiled_kernel<DType::bfloat16, Scaling::none>(const LinearTiling&, bool);

}  // namespace infer_dist
