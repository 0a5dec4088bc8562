#pragma once

#include <span>
#include <string>

#include "attention_trace_option.h"
#include "core/ops/attention_shape.h"
#include "kernels/attention/work.h"

namespace infer_dist::kernels {

// Whether the tensor-core kernels were built to record AttentionLaunch::times.
constexpr bool attention_traces() { return INFER_DIST_ATTENTION_TRACE != 0; }

// Formats one launch as JSON for Perfetto, with a track for each block and slices for each item. `work` must
// point to host memory. Items that recorded no times are left out.
std::string attention_trace(const AttentionWork& work, const AttentionTiling& tiling,
                            std::span<const ItemTimes> times);

}  // namespace infer_dist::kernels
