#include "kernels/attention/plan.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"

// The planner cuts a step into tiles, estimates each tile's cost from its blocks of keys, and balances them
// over the workers. Prefill tiles are assigned first, each to the least loaded worker. Decode tiles then fill
// the workers up to an equal load: whole where they fit, and otherwise split along their keys (split-KV).

namespace infer_dist::kernels {
namespace {

// Costs, in units of the time that a prefill tile takes for one block of keys. A decode tile's block takes
// longer, since it waits for memory that all workers share. `tile_cost` is a tile's fixed overhead.
constexpr double decode_block_cost = 1.6;
constexpr double tile_cost = 0.7;
// A worker may exceed the balanced load by this factor if that avoids a split. The excess costs little: once
// the other workers have finished, this one gets their share of the memory bandwidth.
constexpr double tolerated_excess = 1.05;
// The fewest blocks of keys in a part of a split prefill tile. Each part writes many rows of partial results
// for the merge to read back, which a shorter part would not repay.
constexpr int64_t min_prefill_part_blocks = 8;
// Prefill tiles are scheduled in runs, here called sections, whose keys and values fit in L2 together.
constexpr int64_t section_bytes = 16 << 20;

// AttentionWork's pointers are const for the kernels, but the planner is the one that writes the plan.
template <typename T>
T* writable(const T* place) {
  return const_cast<T*>(place);
}

}  // namespace

double AttentionPlanner::Tile::cost() const {
  return tile_cost + static_cast<double>(blocks.size()) * (is_prefill ? 1 : decode_block_cost);
}

AttentionPlanner::AttentionPlanner(const AttentionSpec& spec, const AttentionTiling& tiling)
    : spec_(spec), tiling_(tiling) {}

int64_t AttentionPlanner::plan(std::span<const AttentionSequence> sequences,
                               const AttentionCapacity& capacity, std::byte* destination) {
  int64_t queries = 0;
  bool decode_only = true;
  for (const AttentionSequence& sequence : sequences) {
    queries += sequence.queries;
    decode_only = decode_only && sequence.queries <= 1;
  }
  if (std::ssize(sequences) > capacity.sequences || queries > capacity.queries ||
      (capacity.decode_only && !decode_only)) {
    throw Error("attention over {} sequences with {} queries does not fit a plan for {} with {}{}",
                sequences.size(), queries, capacity.sequences, capacity.queries,
                capacity.decode_only ? ", one each" : "");
  }

  const AttentionLayout places = layout(capacity);
  splits_left_ = places.split_capacity();
  partial_rows_left_ = places.partial_rows();
  next_partial_ = 0;
  next_counter_ = 0;
  loads_.assign(tiling_.decode_workers + tiling_.prefill_workers, 0);
  make_tiles(sequences);
  order_prefill_tiles();
  if (tiling_.split_prefill_workers() > 0) split_long_prefill_tiles();
  assign_in_order(prefill_tiles_,
                  {tiling_.prefill_workers == 0 ? 0 : tiling_.decode_workers, std::ssize(loads_)});
  assign_decode_tiles();

  const AttentionWork work = places.view(destination);
  *writable(work.sequence_count) = static_cast<int32_t>(sequences.size());
  std::ranges::copy(sequences, writable(work.sequences));
  std::fill_n(work.arrivals, next_counter_, 0);
  return reinterpret_cast<const std::byte*>(work.items + write_items(work)) - destination;
}

void AttentionPlanner::make_tiles(std::span<const AttentionSequence> sequences) {
  decode_tiles_.clear();
  prefill_tiles_.clear();
  for (int32_t index = 0; index < std::ssize(sequences); ++index) {
    const AttentionSequence& sequence = sequences[index];
    for (int32_t kv_head = 0; kv_head < spec_.kv_heads; ++kv_head) {
      const Range heads = query_heads_of(spec_, kv_head);
      const auto rows = static_cast<int32_t>(sequence.queries * heads.size());
      const bool is_prefill =
          tiling_.order != AttentionOrder::whole && sequence.queries > 1 && rows > tiling_.decode_rows;
      const int32_t most = is_prefill ? tiling_.prefill_rows : tiling_.decode_rows;
      for (int32_t row = 0; row < rows; row += most) {
        const AttentionItem item{.sequence = index,
                                 .place = sequence,
                                 .kv_head = static_cast<int16_t>(kv_head),
                                 .first_head = static_cast<int16_t>(heads.begin),
                                 .heads = static_cast<int16_t>(heads.size()),
                                 .rows = static_cast<int16_t>(std::min(most, rows - row)),
                                 .first_row = row,
                                 .kv_end = sequence.keys,
                                 .parts = 1};
        const KeyRange keys = keys_of(spec_.mask, item, sequence.keys);
        const Range blocks = keys.begin < keys.end ? Range{keys.begin / tiling_.block_keys,
                                                           ceil_div(keys.end, tiling_.block_keys)}
                                                   : Range{};
        (is_prefill ? prefill_tiles_ : decode_tiles_).push_back({item, blocks, is_prefill});
      }
    }
  }
}

void AttentionPlanner::split(const Tile& tile, Tiles& parts) {
  const auto count = static_cast<int32_t>(ends_.size());
  const int32_t partial_rows = count * tile.item.rows;
  if (count < 2 || count - 1 > splits_left_ || partial_rows > partial_rows_left_) {
    parts.push_back(tile);
    return;
  }
  for (int32_t index = 0; index < count; ++index) {
    Tile& part = parts.emplace_back(tile);
    part.blocks = {index == 0 ? tile.blocks.begin : ends_[index - 1], ends_[index]};
    // The first and last parts keep the tile's own bounds. If the true length is below the planned one, a
    // sliding window starts earlier, and the parts must still cover it.
    if (index > 0) part.item.kv_begin = static_cast<int32_t>(part.blocks.begin * tiling_.block_keys);
    if (index + 1 < count) part.item.kv_end = static_cast<int32_t>(part.blocks.end * tiling_.block_keys);
    part.item.part = index;
    part.item.parts = count;
    part.item.first_partial = next_partial_;
    part.item.counter = next_counter_;
  }
  splits_left_ -= count - 1;
  partial_rows_left_ -= partial_rows;
  next_partial_ += partial_rows;
  ++next_counter_;
}

void AttentionPlanner::split_evenly(const Tile& tile, int64_t count, Tiles& parts) {
  ends_.clear();
  for (int64_t index = 0; index < count; ++index) {
    ends_.push_back(tile.blocks.begin + even_part(tile.blocks.size(), count, index).end);
  }
  split(tile, parts);
}

// Splits prefill tiles that take longer than a worker's share. A few queries over a long prefix would
// otherwise leave most workers idle.
void AttentionPlanner::split_long_prefill_tiles() {
  if (tiling_.order != AttentionOrder::free || tiling_.splits > 0) return;
  double total = 0;
  if (tiling_.prefill_workers == 0) {
    for (const Tile& tile : decode_tiles_) total += tile.cost();
  }
  for (const Tile& tile : prefill_tiles_) total += tile.cost();
  const double share = total / tiling_.split_prefill_workers();
  parts_.clear();
  for (const Tile& tile : prefill_tiles_) {
    // Rounding down keeps the number of parts within the number of workers.
    split_evenly(
        tile,
        std::min(static_cast<int64_t>(tile.cost() / share), tile.blocks.size() / min_prefill_part_blocks),
        parts_);
  }
  prefill_tiles_.swap(parts_);
}

// Orders long sequences first, and within a section long tiles first, so that short tiles are left to even
// out the loads.
void AttentionPlanner::order_prefill_tiles() {
  std::ranges::stable_sort(prefill_tiles_, std::greater<>(),
                           [](const Tile& tile) { return tile.item.place.keys; });
  const int64_t key_bytes = (spec_.head_size + spec_.value_size) * size_of(spec_.kv_dtype);
  // Sections are formed from the end, so that the last one is full.
  for (auto end = prefill_tiles_.end(); end != prefill_tiles_.begin();) {
    auto begin = end;
    for (int64_t bytes = 0; begin != prefill_tiles_.begin() && bytes < section_bytes;) {
      --begin;
      if (begin->item.first_row == 0) bytes += begin->item.place.keys * key_bytes;
    }
    sort_longest_first({begin, end});
    end = begin;
  }
}

AttentionPlanner::LoadQueue AttentionPlanner::queue_of(Range workers) const {
  LoadQueue queue;
  for (int64_t worker = workers.begin; worker < workers.end; ++worker) queue.emplace(loads_[worker], worker);
  return queue;
}

// Gives the tile to the least loaded worker.
void AttentionPlanner::assign(Tile& tile, LoadQueue& queue) {
  tile.worker = queue.top().second;
  queue.pop();
  queue.emplace(loads_[tile.worker] += tile.cost(), tile.worker);
}

void AttentionPlanner::assign_in_order(Tiles& tiles, Range workers) {
  if (tiles.empty()) return;
  LoadQueue queue = queue_of(workers);
  for (Tile& tile : tiles) assign(tile, queue);
}

void AttentionPlanner::sort_longest_first(std::span<Tile> tiles) {
  std::ranges::stable_sort(tiles, std::greater<>(), [](const Tile& tile) { return tile.blocks.size(); });
}

// Water-filling: the common load that the less loaded workers would reach if decode tiles could be divided
// freely.
double AttentionPlanner::balanced_load() const {
  std::vector<double> loads(loads_.begin(), loads_.begin() + tiling_.decode_workers);
  std::ranges::sort(loads);
  double total = 0;
  for (const Tile& tile : decode_tiles_) total += tile.cost();
  size_t raised = 0;
  do {
    total += loads[raised++];
  } while (raised < loads.size() && total > loads[raised] * static_cast<double>(raised));
  return total / static_cast<double>(raised);
}

// As in Stream-K: lays the decode tiles end to end, and splits wherever a worker reaches the balanced load.
void AttentionPlanner::assign_equal_shares() {
  const double full = balanced_load();
  const auto room = [&](int32_t worker) { return std::max(0.0, full - loads_[worker]); };
  std::vector<int32_t> owners;
  int32_t worker = 0;
  // The current worker's remaining budget. What rounding to whole blocks leaves over carries to the next
  // worker.
  double left = room(0);
  parts_.clear();
  for (Tile& tile : decode_tiles_) {
    left -= tile_cost;
    ends_.clear();
    owners.clear();
    for (int64_t block = tile.blocks.begin; ends_.empty() || block < tile.blocks.end;) {
      while (left < decode_block_cost / 2 && worker + 1 < tiling_.decode_workers) left += room(++worker);
      const int64_t fitting = worker + 1 == tiling_.decode_workers
                                  ? tile.blocks.size()
                                  : std::max<int64_t>(1, std::llround(left / decode_block_cost));
      const int64_t taken = std::min(fitting, tile.blocks.end - block);
      left -= static_cast<double>(taken) * decode_block_cost;
      ends_.push_back(block += taken);
      owners.push_back(worker);
    }
    const size_t first = parts_.size();
    split(tile, parts_);
    for (size_t index = first; index < parts_.size(); ++index) parts_[index].worker = owners[index - first];
  }
  decode_tiles_.swap(parts_);
}

// Assigns the decode tiles that fit within a worker's share without a split, longest first. The rest stay in
// `decode_tiles_`.
void AttentionPlanner::assign_unsplit_tiles() {
  const double limit = balanced_load() * tolerated_excess;
  sort_longest_first(decode_tiles_);
  LoadQueue queue = queue_of({0, tiling_.decode_workers});
  parts_.clear();
  for (Tile& tile : decode_tiles_) {
    const bool fits = queue.top().first + tile.cost() <= limit;
    if (fits) assign(tile, queue);
    (fits ? unsplit_tiles_ : parts_).push_back(tile);
  }
  decode_tiles_.swap(parts_);
}

// Splits at every segment boundary. A part with several segments would merge them among themselves first,
// which gives other bits than merging all segments from the first one on.
void AttentionPlanner::split_into_segments(const Tile& tile, Tiles& parts) {
  ends_.clear();
  for (int64_t block = tile.blocks.begin; block < tile.blocks.end;) {
    block = segment_end(static_cast<int32_t>(block * tiling_.block_keys)) / tiling_.block_keys;
    ends_.push_back(std::min(block, tile.blocks.end));
  }
  split(tile, parts);
}

void AttentionPlanner::assign_decode_tiles() {
  unsplit_tiles_.clear();
  if (tiling_.splits == 0 && tiling_.order != AttentionOrder::whole) assign_unsplit_tiles();
  if (tiling_.splits == 0 && tiling_.order == AttentionOrder::free) {
    assign_equal_shares();
  } else {
    parts_.clear();
    for (const Tile& tile : decode_tiles_) {
      if (tiling_.order == AttentionOrder::segments) {
        split_into_segments(tile, parts_);
      } else {
        split_evenly(tile, std::min<int64_t>(tiling_.splits, tile.blocks.size()), parts_);
      }
    }
    decode_tiles_.swap(parts_);
    sort_longest_first(decode_tiles_);
    assign_in_order(decode_tiles_, {0, tiling_.decode_workers});
  }
  // Split tiles run first, so that their merges do not end up in the kernel's tail.
  decode_tiles_.insert(decode_tiles_.end(), unsplit_tiles_.begin(), unsplit_tiles_.end());
}

int64_t AttentionPlanner::write_items(const AttentionWork& work) {
  const size_t workers = loads_.size();
  std::vector<int32_t> decode_counts(workers);
  std::vector<int32_t> prefill_counts(workers);
  for (const Tile& tile : decode_tiles_) ++decode_counts[tile.worker];
  for (const Tile& tile : prefill_tiles_) ++prefill_counts[tile.worker];
  int32_t* offsets = writable(work.offsets);
  offsets[0] = 0;
  for (size_t worker = 0; worker < workers; ++worker) {
    offsets[worker + 1] = offsets[worker] + decode_counts[worker] + prefill_counts[worker];
  }

  // Interleave each worker's prefill tiles with its decode tiles, at a different phase for each worker. At
  // any moment some workers then use the tensor cores, while the others keep the memory busy.
  constexpr double golden_ratio = 0.618034;
  AttentionItem* items = writable(work.items);
  std::vector<bool> taken(offsets[workers]);
  std::vector<int32_t> placed(workers);
  for (const Tile& tile : prefill_tiles_) {
    const int32_t worker = tile.worker;
    const double phase = std::fmod(worker * golden_ratio, 1.0);
    const auto decodes_before =
        static_cast<int32_t>((placed[worker] + phase) / prefill_counts[worker] * (decode_counts[worker] + 1));
    const int32_t index = offsets[worker] + placed[worker]++ + decodes_before;
    items[index] = tile.item;
    taken[index] = true;
  }
  std::vector<int32_t> next(offsets, offsets + workers);
  for (const Tile& tile : decode_tiles_) {
    while (taken[next[tile.worker]]) ++next[tile.worker];
    items[next[tile.worker]++] = tile.item;
  }
  return offsets[workers];
}

}  // namespace infer_dist::kernels
