#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <exception>

namespace infer_dist {

// For destructors, so it only warns. They run into a failure while an earlier, sticky one is on its way to
// the user, or when the process is ending.
inline void release_cuda(cudaError_t status) {
  if (status != cudaSuccess && status != cudaErrorCudartUnloading && std::uncaught_exceptions() == 0) {
    static_cast<void>(
        std::fprintf(stderr, "warning: CUDA failed to free a resource: %s\n", cudaGetErrorString(status)));
  }
}

}  // namespace infer_dist
