#pragma once

#include "core/base/dtype.h"
#include "core/base/host_device.h"
#include "infer_dist/attention_tensors.h"

// Properties of a layer's tensors that several backends need.

namespace infer_dist::kernels {

// The factor from the dot product of stored q and k to a score. It leaves out scales that are device tensors.
inline float score_scale(const AttentionTensors& tensors) {
  return tensors.scale * tensors.q_scale.value * tensors.cache.k_scale.value;
}

// Whether every head of a tensor is contiguous and 16-byte aligned.
inline bool has_aligned_heads(const TensorView& heads) {
  bool aligned = reinterpret_cast<uintptr_t>(heads.data) % 16 == 0 && heads.strides[3] == 1;
  for (int axis = 0; axis < 3; ++axis)
    aligned = aligned && (heads.shape[axis] == 1 || heads.strides[axis] * size_of(heads.dtype) % 16 == 0);
  return aligned;
}

}  // namespace infer_dist::kernels
