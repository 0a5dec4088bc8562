#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

// A float32 linear layer in which one thread sums each result from the first column to the last, so its bits
// depend on neither the batch nor the shard. It is far slower than cuBLASLt.
Kernel bind_ordered_linear(const Binding& binding, const CudaContext& context);

}  // namespace infer_dist
