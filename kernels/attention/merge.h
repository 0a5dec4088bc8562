#pragma once

#include "kernels/attention/tensors.h"

// Merges attention results over disjoint sets of keys. A part whose log-sum-exp is minus infinity is ignored,
// whatever its values. The arguments are not checked, and the results must not overlap the parts.

namespace infer_dist::kernels {

void merge_on_cpu(const MergeTensors& tensors);
// Runs on the current GPU, in the cudaStream_t `stream`. It does not synchronise, so it can be captured.
void merge_on_gpu(const MergeTensors& tensors, void* stream);

}  // namespace infer_dist::kernels
