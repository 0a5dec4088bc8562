#pragma once

#include "kernels/cuda/launch.h"

namespace infer_dist {

constexpr int warp_size = 32;

// Lets the next kernel be set up, once a thread of each block has called it.
__device__ inline void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Every thread calls this before it touches anything but weights and the uploaded step, and in every kernel
// some do. Pointers must not be __restrict__, or loads could move above it.
__device__ inline void pdl_trigger_and_wait() {
  pdl_trigger();
  pdl_wait();
}

// Whole warps, one thread for each piece of work, up to `most`.
inline int threads_for(int64_t work, int most) {
  return static_cast<int>(work < most ? round_up(work, warp_size) : most);
}

}  // namespace infer_dist
