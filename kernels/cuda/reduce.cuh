#pragma once

#include "kernels/cuda/launch.cuh"

// Reductions whose order depends on the number of threads alone. Every thread takes part and gets the result.

namespace infer_dist {

constexpr unsigned all_lanes = 0xffffffff;

// Tells the compiler that a value is the same in all lanes.
template <typename Integer>
__device__ int32_t uniform(Integer value) {
  return static_cast<int32_t>(__shfl_sync(all_lanes, value, 0));
}

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Largest {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// Over each aligned run of `Lanes` lanes.
template <int Lanes = warp_size, typename T, typename Combine>
__device__ T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

// Of the lanes up to this one, itself included.
__device__ inline int32_t sum_up_to_lane(int32_t value) {
#pragma unroll
  for (unsigned distance = 1; distance < warp_size; distance *= 2) {
    const int32_t before = __shfl_up_sync(all_lanes, value, distance);
    if (threadIdx.x % warp_size >= distance) value += before;
  }
  return value;
}

// Zero must be neutral for `combine`.
template <typename T, typename Combine>
__device__ T reduce_block(T value, Combine combine) {
  __shared__ T of_warps[warp_size];
  const unsigned lane = threadIdx.x % warp_size;
  value = reduce_lanes(value, combine);
  __syncthreads();  // an earlier call has been read
  if (lane == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  return reduce_lanes(lane < blockDim.x / warp_size ? of_warps[lane] : T{}, combine);
}

template <typename T>
__device__ T* pointer_of_lane(T* own, int lane) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): lanes exchange only numbers
  return reinterpret_cast<T*>(__shfl_sync(all_lanes, reinterpret_cast<uintptr_t>(own), lane));
}

}  // namespace infer_dist
