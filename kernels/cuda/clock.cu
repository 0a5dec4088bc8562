#include "kernels/cuda/clock.h"
#include "kernels/cuda/launch.cuh"

namespace infer_dist::kernels {
namespace {

__global__ void stamp_kernel(int64_t* nanoseconds) {
  pdl_trigger_and_wait();
  int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *nanoseconds = now;
}

}  // namespace

void launch_stamp(int64_t* nanoseconds, const CudaContext& context) {
  launch_kernel(context, stamp_kernel, {dim3(1), 1}, nanoseconds);
}

}  // namespace infer_dist::kernels
