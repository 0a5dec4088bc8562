#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

constexpr int64_t most_streaming_rows = 8;

// A linear layer for a few rows, whose time is that of reading the weight. Empty for float32.
Kernel bind_streaming_linear(const Binding& binding, const CudaContext& context);

}  // namespace infer_dist
