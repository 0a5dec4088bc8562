#pragma once

#include <cstddef>

#include "core/ops/attention_shape.h"
#include "kernels/attention/work.h"

namespace infer_dist {

// Where the parts of a plan lie in its bytes. That does not depend on the step, so a captured launch can read
// any step's plan.
class AttentionLayout {
 public:
  AttentionLayout(const AttentionSpec& spec, const AttentionTiling& tiling,
                  const AttentionCapacity& capacity);

  const AttentionCapacity& capacity() const { return capacity_; }
  int64_t bytes() const;
  int64_t item_capacity() const { return tiles_ + splits_; }
  // The most items that splitting may add, and the most rows of partial results that they may leave. Unless
  // the caller sets the splits, neither depends on the capacity.
  int64_t split_capacity() const { return splits_; }
  int64_t partial_rows() const { return partial_rows_; }

  // Does not read `plan`, which may be a device address, aligned to 16 bytes.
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

}  // namespace infer_dist
