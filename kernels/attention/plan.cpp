#include "kernels/attention/plan.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"

namespace infer_dist {
namespace {

// Times, in that of a wide tile's block. A narrow tile's block waits for memory, which all workers share.
constexpr double narrow_block_cost = 1.6;
constexpr double tile_cost = 0.7;
// A worker may have this much more than its share, if that saves a merge: it gets the bandwidth of those that
// finish early.
constexpr double tolerated_excess = 1.05;
// Merging wide tiles moves many rows, which only long parts repay.
constexpr int64_t least_wide_part = 8;
// Wide tiles are dealt in sections whose keys and values stay in the second-level cache.
constexpr int64_t section_bytes = 16 << 20;

// The layout's view is read-only for the kernels' sake; these bytes are the planner's to write.
template <typename T>
T* writable(const T* place) {
  return const_cast<T*>(place);
}

}  // namespace

double AttentionPlanner::Tile::cost() const {
  return tile_cost + static_cast<double>(blocks.size()) * (wide ? 1 : narrow_block_cost);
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
  cuts_left_ = places.cut_capacity();
  partial_rows_left_ = places.partial_rows();
  next_partial_ = 0;
  next_counter_ = 0;
  loads_.assign(tiling_.narrow_workers + tiling_.wide_workers, 0);
  make_tiles(sequences);
  order_wide_tiles();
  if (tiling_.wide_sharers() > 0) split_long_wide_tiles();
  deal_in_order(wide_, {tiling_.wide_workers == 0 ? 0 : tiling_.narrow_workers, std::ssize(loads_)});
  deal_narrow();

  const AttentionWork work = places.view(destination);
  *writable(work.sequence_count) = static_cast<int32_t>(sequences.size());
  std::ranges::copy(sequences, writable(work.sequences));
  std::fill_n(work.arrivals, next_counter_, 0);
  return reinterpret_cast<const std::byte*>(work.items + write_items(work)) - destination;
}

void AttentionPlanner::make_tiles(std::span<const AttentionSequence> sequences) {
  narrow_.clear();
  wide_.clear();
  for (int32_t index = 0; index < std::ssize(sequences); ++index) {
    const AttentionSequence& sequence = sequences[index];
    for (int32_t kv_head = 0; kv_head < spec_.kv_heads; ++kv_head) {
      const Range heads = query_heads_of(spec_, kv_head);
      const auto rows = static_cast<int32_t>(sequence.queries * heads.size());
      const bool wide =
          tiling_.order != AttentionOrder::whole && sequence.queries > 1 && rows > tiling_.narrow_rows;
      const int32_t most = wide ? tiling_.wide_rows : tiling_.narrow_rows;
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
        (wide ? wide_ : narrow_).push_back({item, blocks, wide});
      }
    }
  }
}

void AttentionPlanner::split(const Tile& tile, Tiles& parts) {
  const auto count = static_cast<int32_t>(ends_.size());
  const int32_t partial_rows = count * tile.item.rows;
  if (count < 2 || count - 1 > cuts_left_ || partial_rows > partial_rows_left_) {
    parts.push_back(tile);
    return;
  }
  for (int32_t index = 0; index < count; ++index) {
    Tile& part = parts.emplace_back(tile);
    part.blocks = {index == 0 ? tile.blocks.begin : ends_[index - 1], ends_[index]};
    // The outer ends stay open, so that the parts cover a sequence that is shorter than planned.
    if (index > 0) part.item.kv_begin = static_cast<int32_t>(part.blocks.begin * tiling_.block_keys);
    if (index + 1 < count) part.item.kv_end = static_cast<int32_t>(part.blocks.end * tiling_.block_keys);
    part.item.part = index;
    part.item.parts = count;
    part.item.first_partial = next_partial_;
    part.item.counter = next_counter_;
  }
  cuts_left_ -= count - 1;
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

// A few queries onto a long prefix would otherwise leave most workers idle.
void AttentionPlanner::split_long_wide_tiles() {
  if (tiling_.order != AttentionOrder::free || tiling_.splits > 0) return;
  double total = 0;
  if (tiling_.wide_workers == 0) {
    for (const Tile& tile : narrow_) total += tile.cost();
  }
  for (const Tile& tile : wide_) total += tile.cost();
  const double share = total / tiling_.wide_sharers();
  parts_.clear();
  for (const Tile& tile : wide_) {
    // Rounding down keeps the parts fewer than the workers.
    split_evenly(tile,
                 std::min(static_cast<int64_t>(tile.cost() / share), tile.blocks.size() / least_wide_part),
                 parts_);
  }
  wide_.swap(parts_);
}

// Long sequences first, and within a section the long tiles, so that short ones are left to even the loads.
void AttentionPlanner::order_wide_tiles() {
  std::ranges::stable_sort(wide_, std::greater<>(), [](const Tile& tile) { return tile.item.place.keys; });
  const int64_t key_bytes = (spec_.head_size + spec_.value_size) * size_of(spec_.kv_dtype);
  // From the end, so that the last section is a full one.
  for (auto end = wide_.end(); end != wide_.begin();) {
    auto begin = end;
    for (int64_t bytes = 0; begin != wide_.begin() && bytes < section_bytes;) {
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

// To the worker with the least to do.
void AttentionPlanner::deal(Tile& tile, LoadQueue& queue) {
  tile.worker = queue.top().second;
  queue.pop();
  queue.emplace(loads_[tile.worker] += tile.cost(), tile.worker);
}

void AttentionPlanner::deal_in_order(Tiles& tiles, Range workers) {
  if (tiles.empty()) return;
  LoadQueue queue = queue_of(workers);
  for (Tile& tile : tiles) deal(tile, queue);
}

void AttentionPlanner::sort_longest_first(std::span<Tile> tiles) {
  std::ranges::stable_sort(tiles, std::greater<>(), [](const Tile& tile) { return tile.blocks.size(); });
}

// The load to which the narrow tiles would raise every worker that has less.
double AttentionPlanner::level() const {
  std::vector<double> loads(loads_.begin(), loads_.begin() + tiling_.narrow_workers);
  std::ranges::sort(loads);
  double total = 0;
  for (const Tile& tile : narrow_) total += tile.cost();
  size_t raised = 0;
  do {
    total += loads[raised++];
  } while (raised < loads.size() && total > loads[raised] * static_cast<double>(raised));
  return total / static_cast<double>(raised);
}

// Lays the tiles end to end, and cuts where a worker has its share.
void AttentionPlanner::deal_equal_shares() {
  const double full = level();
  const auto room = [&](int32_t worker) { return std::max(0.0, full - loads_[worker]); };
  std::vector<int32_t> owners;
  int32_t worker = 0;
  double left = room(0);  // what rounding to blocks leaves over or takes too much goes on to the next worker
  parts_.clear();
  for (Tile& tile : narrow_) {
    left -= tile_cost;
    ends_.clear();
    owners.clear();
    for (int64_t block = tile.blocks.begin; ends_.empty() || block < tile.blocks.end;) {
      while (left < narrow_block_cost / 2 && worker + 1 < tiling_.narrow_workers) left += room(++worker);
      const int64_t fitting = worker + 1 == tiling_.narrow_workers
                                  ? tile.blocks.size()
                                  : std::max<int64_t>(1, std::llround(left / narrow_block_cost));
      const int64_t taken = std::min(fitting, tile.blocks.end - block);
      left -= static_cast<double>(taken) * narrow_block_cost;
      ends_.push_back(block += taken);
      owners.push_back(worker);
    }
    const size_t first = parts_.size();
    split(tile, parts_);
    for (size_t index = first; index < parts_.size(); ++index) parts_[index].worker = owners[index - first];
  }
  narrow_.swap(parts_);
}

// Deals the narrow tiles that fit a worker's share whole, longest first, and leaves the others.
void AttentionPlanner::deal_whole_tiles() {
  const double limit = level() * tolerated_excess;
  sort_longest_first(narrow_);
  LoadQueue queue = queue_of({0, tiling_.narrow_workers});
  parts_.clear();
  for (Tile& tile : narrow_) {
    const bool fits = queue.top().first + tile.cost() <= limit;
    if (fits) deal(tile, queue);
    (fits ? whole_ : parts_).push_back(tile);
  }
  narrow_.swap(parts_);
}

// At every segment, since a sum over several is the same only if it begins with the first.
void AttentionPlanner::split_into_segments(const Tile& tile, Tiles& parts) {
  ends_.clear();
  for (int64_t block = tile.blocks.begin; block < tile.blocks.end;) {
    block = segment_end(static_cast<int32_t>(block * tiling_.block_keys)) / tiling_.block_keys;
    ends_.push_back(std::min(block, tile.blocks.end));
  }
  split(tile, parts);
}

void AttentionPlanner::deal_narrow() {
  whole_.clear();
  if (tiling_.splits == 0 && tiling_.order != AttentionOrder::whole) deal_whole_tiles();
  if (tiling_.splits == 0 && tiling_.order == AttentionOrder::free) {
    deal_equal_shares();
  } else {
    parts_.clear();
    for (const Tile& tile : narrow_) {
      if (tiling_.order == AttentionOrder::segments) {
        split_into_segments(tile, parts_);
      } else {
        split_evenly(tile, std::min<int64_t>(tiling_.splits, tile.blocks.size()), parts_);
      }
    }
    narrow_.swap(parts_);
    sort_longest_first(narrow_);
    deal_in_order(narrow_, {0, tiling_.narrow_workers});
  }
  // Split tiles come first, so that their merges are not left for the end.
  narrow_.insert(narrow_.end(), whole_.begin(), whole_.end());
}

int64_t AttentionPlanner::write_items(const AttentionWork& work) {
  const size_t workers = loads_.size();
  std::vector<int32_t> narrow_counts(workers);
  std::vector<int32_t> wide_counts(workers);
  for (const Tile& tile : narrow_) ++narrow_counts[tile.worker];
  for (const Tile& tile : wide_) ++wide_counts[tile.worker];
  int32_t* offsets = writable(work.offsets);
  offsets[0] = 0;
  for (size_t worker = 0; worker < workers; ++worker) {
    offsets[worker + 1] = offsets[worker] + narrow_counts[worker] + wide_counts[worker];
  }

  // A worker's wide tiles lie spread among its narrow ones, at other moments than its neighbours'. So some
  // workers always compute, while the others keep the memory busy.
  constexpr double golden_ratio = 0.618034;
  AttentionItem* items = writable(work.items);
  std::vector<bool> taken(offsets[workers]);
  std::vector<int32_t> placed(workers);
  for (const Tile& tile : wide_) {
    const int32_t worker = tile.worker;
    const double phase = std::fmod(worker * golden_ratio, 1.0);
    const auto narrow_before =
        static_cast<int32_t>((placed[worker] + phase) / wide_counts[worker] * (narrow_counts[worker] + 1));
    const int32_t index = offsets[worker] + placed[worker]++ + narrow_before;
    items[index] = tile.item;
    taken[index] = true;
  }
  std::vector<int32_t> next(offsets, offsets + workers);
  for (const Tile& tile : narrow_) {
    while (taken[next[tile.worker]]) ++next[tile.worker];
    items[next[tile.worker]++] = tile.item;
  }
  return offsets[workers];
}

}  // namespace infer_dist
