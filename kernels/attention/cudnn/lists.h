#pragma once

#include "kernels/attention/cudnn/batch.h"
#include "kernels/attention/tensors.h"
#include "kernels/cuda/context.h"

// The kernels that run before and after cuDNN's. They build its index lists from the plan on the device, so
// that a captured launch works for any plan.

namespace infer_dist::kernels {

// Fills the lists, and writes the results of rows that see no key, which cuDNN is not given.
//
// cuDNN multiplies whole pages of V by their weights, and 0 * NaN is NaN. So in each sequence's first and
// last page, this also zeroes the non-finite elements of V that no query sees.
void prepare_cudnn_batch(const CudnnBatch& batch, const AttentionTensors& tensors,
                         const CudaContext& context);

// Copies the decode results from their dense buffers to the caller's rows.
void finish_cudnn_decoding(const CudnnBatch& batch, const AttentionTensors& tensors,
                           const CudaContext& context);

}  // namespace infer_dist::kernels
