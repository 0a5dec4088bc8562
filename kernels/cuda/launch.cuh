#pragma once

#include "kernels/cuda/launch.h"

// The device side of programmatic dependent launch (PDL; see pdl.h). Before sm_90 these calls do nothing.

namespace infer_dist::kernels {

constexpr int warp_size = 32;

// Allows the next kernel in the stream to start, once a thread of every block has called this or exited.
__device__ inline void pdl_trigger() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Blocks until the previous kernel has completed and its writes are visible.
__device__ inline void pdl_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A thread must call pdl_wait before it touches any global memory other than weights and the uploaded step.
// In every kernel at least one thread must call it. Otherwise the kernel could finish before its predecessor,
// and the next kernel's wait would not cover that predecessor's writes. Do not mark pointers __restrict__:
// the compiler could then hoist loads above the wait.
__device__ inline void pdl_trigger_and_wait() {
  pdl_trigger();
  pdl_wait();
}

// A block size with one thread for each work item, rounded up to whole warps and capped at `most`.
inline int threads_for(int64_t work, int most) {
  return static_cast<int>(work < most ? round_up(work, warp_size) : most);
}

}  // namespace infer_dist::kernels
