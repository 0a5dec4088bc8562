#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <exception>

namespace infer_dist::kernels {

// Checks a CUDA call in a destructor, where it can only warn. It stays silent in the two cases where a
// failure is expected: while an exception is carrying an earlier, sticky error to the user, and while the
// process exits.
inline void release_cuda(cudaError_t status) {
  if (status != cudaSuccess && status != cudaErrorCudartUnloading && std::uncaught_exceptions() == 0) {
    static_cast<void>(
        std::fprintf(stderr, "warning: CUDA failed to free a resource: %s\n", cudaGetErrorString(status)));
  }
}

}  // namespace infer_dist::kernels
