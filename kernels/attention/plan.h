#pragma once

#include <cstddef>
#include <queue>
#include <span>
#include <vector>

#include "kernels/attention/layout.h"

namespace infer_dist::kernels {

// Distributes a step's attention work over the workers: thread blocks on a GPU, tasks on the CPU. It runs on
// the host once per step, and the plan serves every layer with the same spec. work.h describes the plan.
class AttentionPlanner {
 public:
  AttentionPlanner(const AttentionSpec& spec, const AttentionTiling& tiling);

  AttentionLayout layout(const AttentionCapacity& capacity) const { return {spec_, tiling_, capacity}; }

  // Writes the plan to `destination`, and returns how many bytes of it must be uploaded. A sequence's `keys`
  // may be more than its true length: the plan is then less balanced, but still correct.
  int64_t plan(std::span<const AttentionSequence> sequences, const AttentionCapacity& capacity,
               std::byte* destination);

 private:
  struct Tile {
    AttentionItem item;
    Range blocks;  // the blocks of keys that it reads
    bool is_prefill;
    int32_t worker = 0;

    // Estimated time, in units of one block of a prefill tile.
    double cost() const;
  };
  using Tiles = std::vector<Tile>;
  using Load = std::pair<double, int32_t>;  // a worker's load, and its index
  using LoadQueue = std::priority_queue<Load, std::vector<Load>, std::greater<>>;

  void make_tiles(std::span<const AttentionSequence> sequences);
  // Splits `tile` at the block indices in `ends_`, and appends the parts. Appends it whole if the plan has no
  // space left for them.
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
  // What is left of the layout's capacity for this step's splits.
  int64_t splits_left_ = 0;
  int64_t partial_rows_left_ = 0;
  int32_t next_partial_ = 0;
  int32_t next_counter_ = 0;
  // Scratch lists, kept between steps to avoid allocations.
  Tiles decode_tiles_;
  Tiles prefill_tiles_;
  Tiles unsplit_tiles_;
  Tiles parts_;
  std::vector<int64_t> ends_;
  std::vector<double> loads_;  // one per worker
};

}  // namespace infer_dist::kernels
