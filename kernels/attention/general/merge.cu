#include <algorithm>

#include "kernels/attention/elements/merge_row.h"
#include "kernels/attention/merge.h"
#include "kernels/cuda/launch.cuh"

namespace infer_dist::kernels {
namespace {

constexpr int merge_warps = 4;

// The public `merge`, with one warp for each head of each token.
__global__ void attention_merge_kernel(const __grid_constant__ MergeTensors tensors) {
  pdl_trigger_and_wait();
  const int64_t heads = tensors.parts.shape[2];
  for (int64_t row = blockIdx.x * merge_warps + threadIdx.x / warp_size; row < tensors.parts.shape[1] * heads;
       row += gridDim.x * merge_warps) {
    merge_row(tensors, row / heads, row % heads, {static_cast<int32_t>(threadIdx.x % warp_size), warp_size});
  }
}

}  // namespace

void merge_on_gpu(const MergeTensors& tensors, void* stream) {
  constexpr int64_t most_blocks = 1 << 16;
  const int64_t blocks = ceil_div(tensors.parts.shape[1] * tensors.parts.shape[2], merge_warps);
  if (blocks == 0) return;
  CudaContext context;
  context.stream = static_cast<cudaStream_t>(stream);
  launch_kernel(context, attention_merge_kernel,
                {dim3(std::min(blocks, most_blocks)), merge_warps * warp_size}, tensors);
}

}  // namespace infer_dist::kernels
