#pragma once

#include "kernels/attention/checked/needs.h"
#include "kernels/attention/checked/site.h"

// The checks of a call's tensors that need no plan. They also put the views in the form that kernels expect:
// stride 0 along broadcast axes, and null data for a tensor without elements.

namespace infer_dist {

TensorRoom check_call(const AttentionSpec& spec, const AttentionSite& site, AttentionTensors& tensors);
TensorRoom check_call(const AttentionSpec& spec, const AttentionSite& site, AppendTensors& tensors);
void check_call(const AttentionSite& site, MergeTensors& tensors);

}  // namespace infer_dist
