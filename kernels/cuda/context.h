#pragma once

#include <cuda_runtime_api.h>

#include "core/program/backend.h"

namespace infer_dist {

// What a kernel needs to know of the device that it is launched on.
struct CudaContext {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;    // the most that a block can have
  bool is_hopper = false;  // it runs the sm_90a code
  bool use_pdl = false;    // see supports_pdl
  KernelOptions options;
};

// Of the GPU that is current on the calling thread, without a stream.
CudaContext current_cuda_context();

// Throws an Error that says what failed.
void check_cuda(cudaError_t status, const char* action);

}  // namespace infer_dist
