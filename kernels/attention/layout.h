#pragma once

#include <cstddef>

#include "core/ops/attention_shape.h"
#include "kernels/attention/work.h"

namespace infer_dist::kernels {

// The offsets of a plan's arrays within its buffer. They depend on the capacity and not on the step, so a
// captured launch can read any step's plan.
class AttentionLayout {
 public:
  AttentionLayout(const AttentionSpec& spec, const AttentionTiling& tiling,
                  const AttentionCapacity& capacity);

  const AttentionCapacity& capacity() const { return capacity_; }
  int64_t bytes() const;
  int64_t item_capacity() const { return tiles_ + splits_; }
  // The most extra items that split-KV may create, and the most rows of partial results that it may need.
  // Unless the caller sets `splits`, neither depends on the capacity.
  int64_t split_capacity() const { return splits_; }
  int64_t partial_rows() const { return partial_rows_; }

  // Pointers to the arrays in `plan`, which must be 16-byte aligned. It is not read, so it may be a device
  // address.
  AttentionWork view(std::byte* plan) const;

 private:
  AttentionCapacity capacity_;
  int64_t tiles_;
  int64_t splits_;
  int64_t partial_rows_;
  int64_t arrivals_;
  int64_t sequences_;
  int64_t items_;
};

}  // namespace infer_dist::kernels
