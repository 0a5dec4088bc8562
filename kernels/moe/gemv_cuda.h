#pragma once

#include "kernels/cuda/context.h"

namespace infer_dist {

// A whole mixture, from its Route to its SumExperts, for a single row. Empty if it cannot be done so.
Kernel bind_moe_gemv(std::span<const Binding> chain, const CudaContext& context);

}  // namespace infer_dist
