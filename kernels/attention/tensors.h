#pragma once

#include "core/base/dtype.h"
#include "core/base/host_device.h"
#include "infer_dist/attention_tensors.h"

// What several kernels ask of a layer's tensors.

namespace infer_dist {

// From a product of stored elements to a score, where no scale is on the device.
inline float score_scale(const AttentionTensors& tensors) {
  return tensors.scale * tensors.q_scale.value * tensors.cache.k_scale.value;
}

// Whether every head of a tensor is dense, and aligned to 16 bytes.
inline bool has_aligned_heads(const TensorView& heads) {
  bool aligned = reinterpret_cast<uintptr_t>(heads.data) % 16 == 0 && heads.strides[3] == 1;
  for (int axis = 0; axis < 3; ++axis)
    aligned = aligned && (heads.shape[axis] == 1 || heads.strides[axis] * size_of(heads.dtype) % 16 == 0);
  return aligned;
}

}  // namespace infer_dist
