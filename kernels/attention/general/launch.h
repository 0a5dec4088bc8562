#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

// The GPU kernels that support every case.

namespace infer_dist::kernels {

// Runs a plan that was made for any tiling, so it can stand in for a tuned kernel. The workspace must begin
// with Partials for the layout's partial rows and the spec's value size.
void run_general_attention(const AttentionSpec& spec, const AttentionTiling& tiling,
                           const AttentionTensors& tensors, const AttentionLaunch& launch,
                           const CudaContext& context);

void append_on_gpu(const AttentionSpec& spec, const AppendTensors& tensors, const AttentionLaunch& launch,
                   const CudaContext& context);

}  // namespace infer_dist::kernels
