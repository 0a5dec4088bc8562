#pragma once

#include "core/base/dtype.h"
#include "core/ops/attention_shape.h"
#include "infer_dist/attention_spec.h"

// The kernels' limits on a spec, and its mapping of heads.

namespace infer_dist::kernels {

constexpr int32_t largest_head_size = 256;
constexpr int32_t longest_sequence = 1 << 29;

// The query heads that read this KV head: its GQA group, or the part of it that this shard has.
constexpr Range query_heads_of(const AttentionSpec& spec, int32_t kv_head) {
  return intersect({kv_head * spec.group - spec.group_offset, (kv_head + 1) * spec.group - spec.group_offset},
                   {0, spec.query_heads});
}

}  // namespace infer_dist::kernels
