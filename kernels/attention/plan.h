#pragma once

#include <cstddef>
#include <queue>
#include <span>
#include <vector>

#include "kernels/attention/layout.h"

namespace infer_dist {

// Deals a step's attention over the workers. It runs on the host once a step, and serves every layer that has
// the same spec.
class AttentionPlanner {
 public:
  AttentionPlanner(const AttentionSpec& spec, const AttentionTiling& tiling);

  AttentionLayout layout(const AttentionCapacity& capacity) const { return {spec_, tiling_, capacity}; }

  // Writes the plan, and returns how many of the layout's bytes, from the first on, it needs. A sequence's
  // `keys` may exceed the truth: the plan is then less even, and still right.
  int64_t plan(std::span<const AttentionSequence> sequences, const AttentionCapacity& capacity,
               std::byte* destination);

 private:
  struct Tile {
    AttentionItem item;
    Range blocks;  // of keys
    bool is_prefill;
    int32_t worker = 0;

    // In the time that a wide tile takes for a block.
    double cost() const;
  };
  using Tiles = std::vector<Tile>;
  using Load = std::pair<double, int32_t>;  // and its worker
  using LoadQueue = std::priority_queue<Load, std::vector<Load>, std::greater<>>;

  void make_tiles(std::span<const AttentionSequence> sequences);
  // Appends the parts of `tile` that end at the blocks in `ends_`, or the whole tile if they would not fit.
  void split(const Tile& tile, Tiles& parts);
  void split_evenly(const Tile& tile, int64_t count, Tiles& parts);
  void split_into_segments(const Tile& tile, Tiles& parts);

  void split_long_prefill_tiles();
  void order_prefill_tiles();
  static void sort_longest_first(std::span<Tile> tiles);
  LoadQueue queue_of(Range workers) const;
  void assign(Tile& tile, LoadQueue& queue);
  void assign_in_order(Tiles& tiles, Range workers);
  double balanced_load() const;
  void assign_unsplit_tiles();
  void assign_equal_shares();
  void assign_decode_tiles();
  int64_t write_items(const AttentionWork& work);

  AttentionSpec spec_;
  AttentionTiling tiling_;
  // What the step may still use.
  int64_t splits_left_ = 0;
  int64_t partial_rows_left_ = 0;
  int32_t next_partial_ = 0;
  int32_t next_counter_ = 0;
  // Kept between steps for their capacity.
  Tiles decode_tiles_;
  Tiles prefill_tiles_;
  Tiles unsplit_tiles_;
  Tiles parts_;
  std::vector<int64_t> ends_;
  std::vector<double> loads_;  // by worker
};

}  // namespace infer_dist
