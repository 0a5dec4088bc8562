#include "kernels/attention/plan.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "core/error.h"

namespace infer_dist {
namespace {

// What starting and finishing a tile costs, in blocks of keys.
constexpr int64_t tile_overhead = 1;

constexpr int64_t narrow_offsets_at = sizeof(int32_t);

template <typename T>
void store_list(const std::vector<T>& list, const T* place) {
  // The layout's view is read-only for the kernels' sake; these bytes are the planner's to write.
  std::ranges::copy(list, const_cast<T*>(place));
}

}  // namespace

AttentionLayout::AttentionLayout(const AttentionShape& shape, const AttentionTiling& tiling,
                                 const Bucket& bucket) {
  const int64_t whole_tiles =
      bucket.decode_only
          ? int64_t{bucket.sequences} * shape.kv_heads * ((shape.group - 1) / tiling.narrow_rows)
          : int64_t{bucket.tokens} * shape.query_heads / tiling.narrow_rows;
  // Beside whole tiles: a last tile for each sequence and KV head, and one cut between any two workers.
  item_capacity_ = whole_tiles + int64_t{bucket.sequences} * shape.kv_heads + tiling.narrow_workers;
  wide_offsets_ = narrow_offsets_at + (tiling.narrow_workers + 1) * int64_t{sizeof(int32_t)};
  merges_ = wide_offsets_ + (tiling.wide_workers + 1) * int64_t{sizeof(int32_t)};
  items_ =
      round_up(merges_ + tiling.narrow_workers * int64_t{sizeof(AttentionMerge)}, alignof(AttentionItem));
}

int64_t AttentionLayout::bytes() const { return items_ + item_capacity_ * int64_t{sizeof(AttentionItem)}; }

AttentionWork AttentionLayout::view(const std::byte* plan) const {
  return {reinterpret_cast<const int32_t*>(plan), reinterpret_cast<const int32_t*>(plan + narrow_offsets_at),
          reinterpret_cast<const int32_t*>(plan + wide_offsets_),
          reinterpret_cast<const AttentionMerge*>(plan + merges_),
          reinterpret_cast<const AttentionItem*>(plan + items_)};
}

AttentionPlanner::AttentionPlanner(const AttentionShape& shape, const AttentionTiling& tiling)
    : shape_(shape), tiling_(tiling) {}

void AttentionPlanner::plan(std::span<const StepSequence> sequences, const Bucket& bucket,
                            std::byte* destination) {
  make_tiles(sequences);
  items_.clear();
  deal_narrow();
  deal_wide();

  const AttentionLayout places = layout(bucket);
  if (std::ssize(items_) > places.item_capacity() || (bucket.decode_only && !wide_.empty())) {
    throw Error("attention over {} sequences does not fit a bucket of {} tokens", sequences.size(),
                bucket.tokens);
  }
  const AttentionWork work = places.view(destination);
  *reinterpret_cast<int32_t*>(destination) = static_cast<int32_t>(merges_.size());
  store_list(narrow_offsets_, work.narrow_offsets);
  store_list(wide_offsets_, work.wide_offsets);
  store_list(merges_, work.merges);
  store_list(items_, work.items);
}

void AttentionPlanner::make_tiles(std::span<const StepSequence> sequences) {
  narrow_.clear();
  wide_.clear();
  for (int32_t index = 0; index < std::ssize(sequences); ++index) {
    const StepSequence& sequence = sequences[index];
    const int32_t kv_length = sequence.start + sequence.token_count;
    for (int32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      const Range heads = shape_.query_heads_of(kv_head);
      const auto head_count = static_cast<int32_t>(heads.size());
      const int32_t rows = sequence.token_count * head_count;
      const bool narrow = tiling_.fixed_order || sequence.token_count == 1 || rows <= tiling_.narrow_rows;
      const int32_t most = narrow ? tiling_.narrow_rows : tiling_.wide_rows;
      for (int32_t row = 0; row < rows; row += most) {
        const AttentionItem item{.tile = {sequence.first_token, static_cast<int32_t>(heads.begin), head_count,
                                          row, std::min(most, rows - row)},
                                 .sequence = index,
                                 .table_row = sequence.slot,
                                 .query_count = sequence.token_count,
                                 .kv_head = kv_head,
                                 .kv_begin = 0,
                                 .kv_end = kv_length,
                                 .partial = AttentionItem::to_output};
        const KeyRange keys = keys_of(item, kv_length, shape_.window);
        (narrow ? narrow_ : wide_)
            .push_back({item, {keys.begin / attention_kv_block, ceil_div(keys.end, attention_kv_block)}});
      }
    }
  }
}

void AttentionPlanner::deal_narrow() {
  narrow_offsets_.assign(tiling_.narrow_workers + 1, 0);
  merges_.clear();
  int64_t total = 0;
  for (const Tile& tile : narrow_) total += tile_overhead + tile.blocks.size();
  const int64_t workers = std::min<int64_t>(tiling_.narrow_workers, total);

  int64_t dealt = 0;  // worker w has the units u of the total for which u * workers / total is w
  int32_t partials = 0;
  for (const Tile& tile : narrow_) {
    dealt += tile_overhead;
    const size_t first_item = items_.size();
    for (int64_t block = tile.blocks.begin; block < tile.blocks.end;) {
      const int64_t worker = dealt * workers / total;
      const int64_t left = tile.blocks.end - block;
      const int64_t taken =
          tiling_.fixed_order ? left : std::min(left, ceil_div((worker + 1) * total, workers) - dealt);
      AttentionItem& item = items_.emplace_back(tile.item);
      // The outer ends stay open, so that the items cover a sequence that is shorter than planned.
      if (block > tile.blocks.begin) item.kv_begin = static_cast<int32_t>(block * attention_kv_block);
      if (taken < left) item.kv_end = static_cast<int32_t>((block + taken) * attention_kv_block);
      ++narrow_offsets_[worker + 1];
      block += taken;
      dealt += taken;
    }
    if (items_.size() - first_item == 1) continue;
    merges_.push_back({tile.item.tile, partials, static_cast<int32_t>(items_.size() - first_item)});
    for (AttentionItem& item : std::span(items_).subspan(first_item)) item.partial = partials++;
  }
  std::partial_sum(narrow_offsets_.begin(), narrow_offsets_.end(), narrow_offsets_.begin());
}

void AttentionPlanner::deal_wide() {
  wide_offsets_.assign(tiling_.wide_workers + 1, 0);
  wide_offsets_[0] = static_cast<int32_t>(items_.size());
  std::vector<int32_t> owners;
  if (!wide_.empty()) {
    std::ranges::stable_sort(wide_, std::greater<>(), [](const Tile& tile) { return tile.blocks.size(); });
    using Load = std::pair<int64_t, int32_t>;  // blocks, worker
    std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
    for (int32_t worker = 0; worker < tiling_.wide_workers; ++worker) loads.emplace(0, worker);
    for (const Tile& tile : wide_) {
      const auto [load, worker] = loads.top();
      loads.pop();
      loads.emplace(load + tile_overhead + tile.blocks.size(), worker);
      owners.push_back(worker);
      ++wide_offsets_[worker + 1];
    }
  }
  std::partial_sum(wide_offsets_.begin(), wide_offsets_.end(), wide_offsets_.begin());
  if (wide_.empty()) return;

  items_.resize(wide_offsets_.back());
  std::vector<int32_t> next = wide_offsets_;
  for (size_t i = 0; i < wide_.size(); ++i) items_[next[owners[i]]++] = wide_[i].item;
}

}  // namespace infer_dist
