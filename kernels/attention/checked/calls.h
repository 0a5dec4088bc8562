#pragma once

#include "kernels/attention/checked/needs.h"
#include "kernels/attention/checked/platform.h"

// Checks a call's tensors as far as that needs no plan, and returns the limits that they put on a plan. It
// also normalises the views for the kernels: broadcast axes get stride 0, and empty tensors get null data.

namespace infer_dist::kernels {

TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform,
                        AttentionTensors& tensors);
TensorLimits check_call(const AttentionSpec& spec, const AttentionPlatform& platform, AppendTensors& tensors);
void check_call(const AttentionPlatform& platform, MergeTensors& tensors);

}  // namespace infer_dist::kernels
