#include "kernels/linear/tiled/kernel.cuh"

namespace infer_dist {

TiledKernel tiled_bfloat16_kernel(const LinearTiling& tiling, bool lone) {
  return find_tiled_kernel<Bfloat16>(tiling, lone);
}

}  // namespace infer_dist
