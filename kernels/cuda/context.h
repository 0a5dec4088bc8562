#pragma once

#include <cuda_runtime_api.h>

#include "core/base/dtype.h"
#include "core/base/range.h"
#include "core/program/kernel_options.h"

namespace infer_dist::kernels {

// The stream and the GPU properties that a kernel's launcher needs.
struct CudaContext {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  int shared_bytes = 0;    // the most shared memory that a block can opt in to
  bool is_hopper = false;  // the GPU runs the sm_90a code
  bool use_pdl = false;    // see supports_pdl
  KernelOptions options;
};

// Describes the calling thread's current GPU. The stream is left null. Throws an InputError for a GPU before
// sm_80.
CudaContext current_cuda_context();

// Throws an Error unless `status` is success. `action` completes the message "CUDA failed ...".
void check_cuda(cudaError_t status, const char* action);

}  // namespace infer_dist::kernels
