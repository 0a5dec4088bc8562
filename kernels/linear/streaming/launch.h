#pragma once

#include "kernels/cuda/context.h"
#include "kernels/linear/fused/layer.h"

// Linear layers for a few rows, whose time is that of reading the weight, on any GPU.

namespace infer_dist {

constexpr int64_t most_streaming_rows = 32;

void launch_streaming(const FusedLinear& layer, const CudaContext& context);

}  // namespace infer_dist
