// The kernels that work query by query and ignore the plan's tiles: append, and the score matrices.

#include "kernels/attention/general/queries.h"

#include <algorithm>

#include "kernels/attention/elements/append.h"
#include "kernels/attention/elements/matrices.h"
#include "kernels/attention/general/arguments.cuh"
#include "kernels/attention/general/launch.h"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist::kernels {
namespace general {
namespace {

// Distributes the queries of all sequences round-robin over the blocks, and calls body(sequence, query) for
// this block's. Each warp finds them with a prefix sum over 32 sequences at a time.
template <typename Body>
__device__ void for_own_queries(const AttentionWork& work, const Body& body) {
  const int32_t count = *work.sequence_count;
  int64_t next = blockIdx.x;  // this block's next query, counted from the first of the 32 sequences
  for (int32_t first = 0; first < count; first += warp_size) {
    const int32_t queries = first + own_lane() < count ? work.sequences[first + own_lane()].queries : 0;
    int32_t end = queries;
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const int32_t before = __shfl_up_sync(all_lanes, end, distance);
      if (own_lane() >= distance) end += before;
    }
    const int32_t total = __shfl_sync(all_lanes, end, warp_size - 1);
    for (; next < total; next += gridDim.x) {
      const int owner = __ffs(static_cast<int>(__ballot_sync(all_lanes, next < end))) - 1;
      body(first + owner, static_cast<int32_t>(next) - __shfl_sync(all_lanes, end - queries, owner));
    }
    next -= total;
  }
}

// The heads that this warp handles. The grid's second axis spreads a query's heads over several blocks.
__device__ ThreadShare own_heads() {
  return {static_cast<int32_t>(blockIdx.y) * warps + own_warp(), static_cast<int32_t>(gridDim.y) * warps};
}

LaunchShape shape_for_queries(const AttentionLayout& layout, int32_t heads) {
  constexpr int32_t most_blocks = 2048;
  const int32_t along_queries = std::clamp(layout.capacity().queries, 1, most_blocks);
  const int64_t along_heads = std::min<int64_t>(ceil_div(heads, warps), most_blocks / along_queries);
  return {dim3(along_queries, along_heads), warps * warp_size};
}

struct WholeWarp {
  __device__ float largest(float value) const { return warp_reduce(value, Maximum()); }
  __device__ float sum(float value) const { return warp_reduce(value, Sum()); }
};

__global__ void attention_matrices_kernel(const __grid_constant__ AttentionSpec spec, Paging paging,
                                          const __grid_constant__ AttentionTensors tensors,
                                          AttentionWork work) {
  pdl_trigger_and_wait();
  for_own_queries(work, [&](int32_t sequence, int32_t query) {
    for (int32_t head = own_heads().first; head < spec.query_heads; head += own_heads().step) {
      MatrixRow(spec, paging, tensors, sequence, work.sequences[sequence], query, head)
          .write({own_lane(), warp_size}, WholeWarp());
    }
  });
}

__global__ void attention_append_kernel(const __grid_constant__ AttentionSpec spec, Paging paging,
                                        const __grid_constant__ AppendTensors tensors, AttentionWork work) {
  pdl_trigger_and_wait();
  for_own_queries(work, [&](int32_t sequence, int32_t query) {
    append_token(spec, paging, tensors, sequence, work.sequences[sequence], query, own_heads(),
                 {own_lane(), warp_size});
  });
}

}  // namespace

void write_matrices(const AttentionSpec& spec, const AttentionTensors& tensors, const AttentionLaunch& launch,
                    const CudaContext& context) {
  if (!wants_matrices(tensors)) return;
  launch_kernel(context, attention_matrices_kernel, shape_for_queries(launch.layout, spec.query_heads), spec,
                Paging(spec), tensors, launch.layout.view(launch.plan));
}

}  // namespace general

void append_on_gpu(const AttentionSpec& spec, const AppendTensors& tensors, const AttentionLaunch& launch,
                   const CudaContext& context) {
  const int32_t heads = tensors.q.present() ? spec.query_heads : spec.kv_heads;
  launch_kernel(context, general::attention_append_kernel, general::shape_for_queries(launch.layout, heads),
                spec, Paging(spec), tensors, launch.layout.view(launch.plan));
}

}  // namespace infer_dist::kernels
