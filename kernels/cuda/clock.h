#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

// See CudaBackend::stamp.
void launch_stamp(int64_t* nanoseconds, const CudaContext& context);

}  // namespace infer_dist
