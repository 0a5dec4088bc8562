#include "kernels/cuda/context.h"

#include "core/base/error.h"
#include "kernels/cuda/pdl.h"

namespace infer_dist::kernels {

void check_cuda(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw Error("CUDA failed {}: {}", action, cudaGetErrorString(status));
}

CudaContext current_cuda_context() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "finding the current GPU");
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check_cuda(cudaDeviceGetAttribute(&value, which, ordinal), "reading the GPU's properties");
    return value;
  };
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  if (major < 8) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's name");
    throw InputError(
        "{} has compute capability {}.{}; the CUDA backend needs 8.0 or later (or use --device cpu)",
        properties.name, properties.major, properties.minor);
  }
  int driver_version = 0;
  check_cuda(cudaDriverGetVersion(&driver_version), "reading the driver's version");
  return {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .is_hopper = major == 9,
          .use_pdl = supports_pdl(major, driver_version)};
}

}  // namespace infer_dist::kernels
