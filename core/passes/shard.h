#pragma once

#include <string>

#include "core/ir/axis.h"
#include "core/ir/weight_spec.h"
#include "core/ops/attention_shape.h"

// The arithmetic of tensor parallelism: which part of an axis, and of a weight, each rank gets.

namespace infer_dist {

// A rank's index in its tensor-parallel group, and that group's name and size.
struct TensorParallel {
  std::string group;
  int32_t rank = 0;
  int32_t size = 1;
};

// Shards are padded to a multiple of this many elements, since kernels need rows of whole 16-byte words.
constexpr int64_t feature_alignment = 8;

// A rank's part of an axis: `width` elements, of which the first `range.size()` are real and the rest zero.
struct Shard {
  int64_t origin = 0;  // where the part begins, even if all of it is padding
  Range range;
  int64_t width = 0;
};

// This rank's part of an axis of `length` elements, cut as Axis::Kind describes.
Shard shard_of(const Axis& axis, int64_t length, const TensorParallel& parallel);
// All of an axis, padded to `feature_alignment`.
inline Shard aligned_whole(int64_t length) { return {0, {0, length}, round_up(length, feature_alignment)}; }

// This rank's heads of an attention layer.
AttentionShape shard_of(const AttentionShape& whole, const TensorParallel& parallel);

WeightSpec take_rows(const WeightSpec& whole, const Shard& shard);
WeightSpec take_columns(const WeightSpec& whole, const Shard& shard);
// For a weight that stacks experts of `outputs` (N) rows each: takes the rows `shard` from each of the local
// experts `held`. No piece of the weight may span two experts.
WeightSpec take_expert_rows(const WeightSpec& whole, int64_t outputs, Range held, const Shard& shard);

}  // namespace infer_dist
