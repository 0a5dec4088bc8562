#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

struct LaunchShape {
  dim3 blocks;
  int threads = 0;
  int shared_bytes = 0;
  dim3 cluster = {1, 1, 1};  // blocks per thread block cluster; more than one needs Hopper
};

// Launches on the context's stream, with PDL where the GPU supports it. So every kernel that is launched here
// must follow the rules in launch.cuh.
template <typename... Parameters, typename... Arguments>
void launch_kernel(const CudaContext& context, void (*kernel)(Parameters...), const LaunchShape& shape,
                   const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2] = {};
  unsigned attribute_count = 0;
  if (context.use_pdl) {
    cudaLaunchAttribute& overlap = attributes[attribute_count++];
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster.x * shape.cluster.y * shape.cluster.z > 1) {
    cudaLaunchAttribute& cluster = attributes[attribute_count++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
  }
  cudaLaunchConfig_t config{};
  config.gridDim = shape.blocks;
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = context.stream;
  config.attrs = attributes;
  config.numAttrs = attribute_count;
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace infer_dist::kernels
