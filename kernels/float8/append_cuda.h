#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

// AppendKv, for caches in e4m3.
Kernel bind_float8_append(const op::AppendKv& sizes, const Binding& binding, const CudaContext& context);

}  // namespace infer_dist
