#pragma once

#include "core/base/host_device.h"
#include "core/program/step.h"

namespace infer_dist {

// For LongRoPE: whether the sequence that owns this token of the step uses the long-context frequencies.
// False for padding. The sequence is found by binary search.
INFER_DIST_SHARED bool has_long_context(const StepView& step, int32_t token) {
  if (token >= step.counts->tokens) return false;
  int32_t first = 0;
  for (int32_t end = step.counts->sequences; end - first > 1;) {
    const int32_t middle = (first + end) / 2;
    (step.sequences[middle].first_token <= token ? first : end) = middle;
  }
  return step.sequences[first].long_context != 0;
}

}  // namespace infer_dist
