#pragma once

#include <string>

#include "core/ir/value.h"
#include "core/ops/attention_shape.h"

namespace infer_dist {

// A rank's place in the group that shares each layer.
struct TensorParallel {
  std::string group;
  int32_t rank = 0;
  int32_t size = 1;
};

// Kernels need 16-byte rows.
constexpr int64_t feature_alignment = 8;

// A rank's part of an axis: `width` elements, of which the first `range.size()` are real and the rest zero.
struct Shard {
  int64_t origin = 0;  // where the part begins, even if all of it is padding
  Range range;
  int64_t width = 0;
};

// Heads are dealt whole, with each KV head on every rank that has one of its query heads. Other features
// are cut into equal, aligned widths, so that all the padding follows the last real element.
Shard shard_of(const Axis& axis, int64_t length, const TensorParallel& parallel);

AttentionShape shard_of(const AttentionShape& whole, const TensorParallel& parallel);

WeightSpec take_rows(const WeightSpec& whole, const Shard& shard);
WeightSpec take_columns(const WeightSpec& whole, const Shard& shard);
// Of a weight whose experts have `outputs` rows each, the shard of each held one. No piece spans two experts.
WeightSpec take_expert_rows(const WeightSpec& whole, int64_t outputs, Range held, const Shard& shard);

}  // namespace infer_dist
