#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist::kernels {

// Launches a kernel that writes the GPU's global timer to `nanoseconds`. See CudaBackend::stamp.
void launch_stamp(int64_t* nanoseconds, const CudaContext& context);

}  // namespace infer_dist::kernels
