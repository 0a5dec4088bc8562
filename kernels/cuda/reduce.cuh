#pragma once

#include "kernels/cuda/launch.cuh"

// Warp and block reductions. Every thread must take part, and every thread gets the result. The order of the
// operations depends only on the number of threads, so the results are deterministic.

namespace infer_dist::kernels {

constexpr unsigned all_lanes = 0xffffffff;

// Returns lane 0's value, which lets the compiler treat it as warp-uniform.
template <typename Integer>
__device__ int32_t warp_uniform(Integer value) {
  return static_cast<int32_t>(__shfl_sync(all_lanes, value, 0));
}

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Maximum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// Reduces within each aligned group of `Lanes` lanes.
template <int Lanes = warp_size, typename T, typename Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

// The prefix sum over the warp, including this lane's value.
__device__ inline int32_t warp_inclusive_sum(int32_t value) {
#pragma unroll
  for (unsigned distance = 1; distance < warp_size; distance *= 2) {
    const int32_t before = __shfl_up_sync(all_lanes, value, distance);
    if (threadIdx.x % warp_size >= distance) value += before;
  }
  return value;
}

// Zero must be an identity of `combine`, since it stands in for warps that the block does not have.
template <typename T, typename Combine>
__device__ T block_reduce(T value, Combine combine) {
  __shared__ T per_warp[warp_size];
  const unsigned lane = threadIdx.x % warp_size;
  value = warp_reduce(value, combine);
  __syncthreads();  // wait until a previous call has finished reading `per_warp`
  if (lane == 0) per_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / warp_size ? per_warp[lane] : T{}, combine);
}

// Returns the pointer that lane `lane` passed.
template <typename T>
__device__ T* shuffle_pointer(T* own, int lane) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): lanes exchange only numbers
  return reinterpret_cast<T*>(__shfl_sync(all_lanes, reinterpret_cast<uintptr_t>(own), lane));
}

}  // namespace infer_dist::kernels
