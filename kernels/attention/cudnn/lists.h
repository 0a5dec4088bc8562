#pragma once

#include "kernels/attention/cudnn/batch.h"
#include "kernels/attention/tensors.h"
#include "kernels/cuda/context.h"

// The kernels around cuDNN's. They turn a plan's sequences into the lists that it reads, on the device, so
// that a captured launch serves any plan.

namespace infer_dist {

// Fills the lists, and writes the results of rows that see no key, which cuDNN is not given.
// cuDNN multiplies whole pages of V by their weights, and zero times NaN is NaN. So in a sequence's first and
// last page, this also puts zero in place of each element of V that is not finite and that no query sees.
void prepare_cudnn_batch(const CudnnBatch& batch, const AttentionTensors& tensors,
                         const CudaContext& context);

// Copies the results of decoding from the lists to their rows.
void finish_cudnn_decoding(const CudnnBatch& batch, const AttentionTensors& tensors,
                           const CudaContext& context);

}  // namespace infer_dist
