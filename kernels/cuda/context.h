#pragma once

#include <cuda_runtime_api.h>

#include "core/backend.h"

namespace infer_dist {

// What a kernel needs to know of the device that it is launched on.
struct CudaContext {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that a block can have
  // It runs the sm_90a code, in which a kernel may be set up while the one before it still runs. Later chips
  // run the compute_80 code, whose kernels do not wait for their predecessor by themselves.
  bool is_hopper = false;
  KernelOptions options;
};

// Of the GPU that is current on the calling thread, without a stream.
CudaContext current_cuda_context();

// Throws an Error that says what failed.
void check_cuda(cudaError_t status, const char* action);

}  // namespace infer_dist
