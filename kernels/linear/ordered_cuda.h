#pragma once

#include "kernels/cuda/context.h"
#include "kernels/linear/fused/layer.h"

namespace infer_dist {

// A plain layer on any GPU, with each sum taken from the first column to the last.
void launch_ordered(const FusedLinear& layer, const CudaContext& context);

}  // namespace infer_dist
