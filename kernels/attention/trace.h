#pragma once

#include <span>
#include <string>

#include "attention_trace_option.h"
#include "core/ops/attention_shape.h"
#include "kernels/attention/work.h"

namespace infer_dist {

// Whether the tensor-core kernels were built to write AttentionLaunch::times.
constexpr bool attention_traces() { return INFER_DIST_ATTENTION_TRACE != 0; }

// One launch as JSON that Perfetto opens: a track for each block, and a slice for each item. `work` lies on
// the host. Items whose times are zero are left out.
std::string attention_trace(const AttentionWork& work, const AttentionTiling& tiling,
                            std::span<const ItemTimes> times);

}  // namespace infer_dist
