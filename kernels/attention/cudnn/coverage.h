#pragma once

#include <span>

#include "kernels/attention/spec.h"
#include "kernels/attention/tensors.h"

// Each throws an InputError that names the feature, if the cuDNN backend does not support it.

namespace infer_dist::kernels {

void require_cudnn_covers(const AttentionSpec& spec, const AttentionOptions& options);
void require_cudnn_covers(const AttentionSpec& spec, std::span<const AttentionSequence> sequences);
void require_cudnn_covers(const AttentionSpec& spec, const AttentionTensors& tensors);

}  // namespace infer_dist::kernels
