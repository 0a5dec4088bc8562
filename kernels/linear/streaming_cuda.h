#pragma once

#include "kernels/cuda/context.h"

// Linear layers for a few rows, whose time is that of reading the weight.

namespace infer_dist {

constexpr int64_t most_streaming_rows = 32;

// Empty for float32.
Kernel bind_streaming_linear(const Binding& binding, const CudaContext& context);

// For few rows, runs as much of a chain as it can in the linear layer's kernel. `parts` run the rest.
Kernel bind_streaming_chain(std::span<const Binding> chain, const std::vector<Kernel>& parts,
                            const CudaContext& context);

}  // namespace infer_dist
