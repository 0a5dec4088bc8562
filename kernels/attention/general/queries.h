#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/cuda/context.h"

namespace infer_dist::general {

// The scores, probabilities and random values, if any are asked for.
void write_matrices(const AttentionSpec& spec, const AttentionTensors& tensors, const AttentionLaunch& launch,
                    const CudaContext& context);

}  // namespace infer_dist::general
