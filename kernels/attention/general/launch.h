#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

// The GPU kernels that take every case.

namespace infer_dist {

// Runs a plan of any tiling. The workspace begins with Partials of the layout's rows and the value size.
void run_general_attention(const AttentionSpec& spec, const AttentionTiling& tiling,
                           const AttentionTensors& tensors, const AttentionLaunch& launch,
                           const CudaContext& context);

void append_on_gpu(const AttentionSpec& spec, const AppendTensors& tensors, const AttentionLaunch& launch,
                   const CudaContext& context);

}  // namespace infer_dist
