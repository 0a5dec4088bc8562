#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/reduce.cuh"
#include "kernels/tensor/row_kernels.h"

// The GPU's side of the loops that the shared kernels in kernels/tensor are written for.

namespace infer_dist::kernels {

constexpr int tensor_threads = 256;

// Enough blocks for all the work, up to a grid's limit. Kernels loop over the rest.
inline dim3 blocks_for(int64_t work, int64_t per_block) {
  return {static_cast<unsigned>(std::min<int64_t>(ceil_div(work, per_block), INT32_MAX))};
}

template <typename Task>
__global__ void __launch_bounds__(tensor_threads)
    element_loop(int64_t count, const __grid_constant__ Task task) {
  pdl_trigger_and_wait();
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step)
    task(index);
}

template <typename Task>
void for_each_element(const CudaContext& context, int64_t count, const Task& task) {
  if (count > 0)
    launch_kernel(context, element_loop<Task>, {blocks_for(count, tensor_threads), tensor_threads}, count,
                  task);
}

// The threads that share a row: a power of two of neighbouring lanes in a warp, or the whole block.
struct ThreadTeam {
  int32_t threads;

  __device__ int64_t lane() const { return threadIdx.x & (threads - 1); }
  __device__ int64_t size() const { return threads; }

  template <typename T, typename Join>
  __device__ T reduce(T value, const Join& join) const {
    const int32_t lanes = min(threads, warp_size);
    const unsigned members = all_lanes >> (warp_size - lanes) << (threadIdx.x % warp_size & -lanes);
    for (int32_t distance = lanes / 2; distance > 0; distance /= 2) {
      uint32_t words[sizeof(T) / 4];
      memcpy(words, &value, sizeof value);
      for (uint32_t& word : words) word = __shfl_xor_sync(members, word, distance);
      T other;
      memcpy(&other, words, sizeof other);
      value = join(value, other);
    }
    if (threads <= warp_size) return value;

    __shared__ uint32_t per_warp[tensor_threads / warp_size][sizeof(T) / 4];
    __syncthreads();  // wait until a previous call has finished reading `per_warp`
    if (threadIdx.x % warp_size == 0) memcpy(per_warp[threadIdx.x / warp_size], &value, sizeof value);
    __syncthreads();
    memcpy(&value, per_warp[0], sizeof value);
    for (int warp = 1; warp < tensor_threads / warp_size; ++warp) {
      T other;
      memcpy(&other, per_warp[warp], sizeof other);
      value = join(value, other);
    }
    return value;
  }
};

template <typename Task>
__global__ void __launch_bounds__(tensor_threads)
    row_loop(int64_t rows, ThreadTeam team, const __grid_constant__ Task task) {
  pdl_trigger_and_wait();
  const int64_t teams = tensor_threads / team.threads;
  for (int64_t row = blockIdx.x * teams + threadIdx.x / team.threads; row < rows; row += gridDim.x * teams)
    task(row, team);
}

template <typename Task>
void for_each_row(const CudaContext& context, const StridedView& x, const Task& task) {
  const int64_t rows = count_rows(x);
  const int64_t length = x.shape[x.axes - 1];
  // Where a row's elements lie apart, neighbouring threads read neighbouring rows, if there are enough to
  // fill the GPU.
  const int64_t filling = int64_t{context.multiprocessors} * 512;
  const int64_t wanted = x.strides[x.axes - 1] == 1 ? length / 4 : std::min(length / 4, filling / rows);
  const bool takes_block =
      wanted >= 4 * tensor_threads || (wanted > 2 * warp_size && rows * warp_size < filling);
  const auto lanes = std::bit_floor<uint32_t>(std::clamp<int64_t>(wanted, 1, warp_size));
  const ThreadTeam team{takes_block ? tensor_threads : static_cast<int32_t>(lanes)};
  launch_kernel(context, row_loop<Task>, {blocks_for(rows, tensor_threads / team.threads), tensor_threads},
                rows, team, task);
}

}  // namespace infer_dist::kernels
