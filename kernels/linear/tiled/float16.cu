#include "kernels/linear/tiled/kernel.cuh"

namespace infer_dist {

TiledKernel tiled_float16_kernel(const LinearTiling& tiling, bool lone) {
  return find_tiled_kernel<Float16>(tiling, lone);
}

}  // namespace infer_dist
