#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

namespace infer_dist::kernels::general {

// Writes the optional `scores`, `probabilities` and `random_values`. Does nothing if none is present.
void write_matrices(const AttentionSpec& spec, const AttentionTensors& tensors, const AttentionLaunch& launch,
                    const CudaContext& context);

}  // namespace infer_dist::kernels::general
