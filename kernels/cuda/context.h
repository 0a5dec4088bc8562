#pragma once

#include <cuda_runtime_api.h>

#include "core/backend.h"

namespace infer_dist {

// What a kernel needs to know of the device that it is launched on.
struct CudaContext {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  // A kernel may be set up while the one before it still runs (programmatic dependent launch).
  bool dependent_launch = false;
  KernelOptions options;
};

// Throws an Error that says what failed.
void check_cuda(cudaError_t status, const char* action);

}  // namespace infer_dist
