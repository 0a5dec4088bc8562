#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/attention_shape.h"
#include "core/step.h"
#include "kernels/attention/work.h"

namespace infer_dist {

// Where the parts of a plan lie in its bytes. That depends on the bucket alone, so a captured launch can
// read any step's plan.
class AttentionLayout {
 public:
  AttentionLayout(const AttentionShape& shape, const AttentionTiling& tiling, const Bucket& bucket);

  int64_t bytes() const;
  int64_t item_capacity() const { return item_capacity_; }
  // Does not read `plan`, which may be a device address.
  AttentionWork view(const std::byte* plan) const;

 private:
  int64_t wide_offsets_;
  int64_t merges_;
  int64_t items_;
  int64_t item_capacity_;
};

// The most partial results that a plan can name.
constexpr int64_t partial_capacity(const AttentionTiling& tiling) {
  return 2 * int64_t{tiling.narrow_workers};
}

// Deals a step's attention over the workers. It runs on the host once a step, and serves every layer of
// a cache group. Narrow tiles are laid end to end and cut into equal shares, which splits long sequences;
// wide tiles stay whole and go, longest first, to the worker with the least to do.
class AttentionPlanner {
 public:
  AttentionPlanner(const AttentionShape& shape, const AttentionTiling& tiling);

  AttentionLayout layout(const Bucket& bucket) const { return {shape_, tiling_, bucket}; }

  // A sequence's `start` may exceed the truth: the plan is then less even, and still right.
  void plan(std::span<const StepSequence> sequences, const Bucket& bucket, std::byte* destination);

 private:
  struct Tile {
    AttentionItem item;
    Range blocks;  // of attention_kv_block keys
  };

  void make_tiles(std::span<const StepSequence> sequences);
  void deal_narrow();
  void deal_wide();

  AttentionShape shape_;
  AttentionTiling tiling_;
  // Kept between steps for their capacity.
  std::vector<Tile> narrow_;
  std::vector<Tile> wide_;
  std::vector<int32_t> narrow_offsets_;
  std::vector<int32_t> wide_offsets_;
  std::vector<AttentionMerge> merges_;
  std::vector<AttentionItem> items_;
};

}  // namespace infer_dist
