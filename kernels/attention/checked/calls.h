#pragma once

#include "kernels/attention/checked/needs.h"
#include "kernels/attention/checked/platform.h"

// The checks of a call's tensors that need no plan. They also put the views in the form that kernels expect:
// stride 0 along broadcast axes, and null data for a tensor without elements.

namespace infer_dist {

TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform,
                        AttentionTensors& tensors);
TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform, AppendTensors& tensors);
void check_call(const AttentionPlatform& platform, MergeTensors& tensors);

}  // namespace infer_dist
