#pragma once

#include "kernels/attention/tensors.h"

// Joins attention over disjoint sets of keys. A part whose log-sum-exp is minus infinity counts for nothing,
// whatever its values are. These trust their arguments, and the results must not overlap the parts.

namespace infer_dist {

void merge_on_cpu(const MergeTensors& tensors);
// On the GPU that is current. `stream` is a cudaStream_t. It does not wait, so it can be captured.
void merge_on_gpu(const MergeTensors& tensors, void* stream);

}  // namespace infer_dist
