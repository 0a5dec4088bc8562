#include "kernels/attention/layout.h"

#include <algorithm>

namespace infer_dist::kernels {
namespace {

constexpr int64_t word_bytes = sizeof(int32_t);

}  // namespace

AttentionLayout::AttentionLayout(const AttentionSpec& spec, const AttentionTiling& tiling,
                                 const AttentionCapacity& capacity)
    : capacity_(capacity) {
  const int64_t rows = int64_t{capacity.queries} * spec.query_heads;
  const int64_t last_tiles = int64_t{capacity.sequences} * spec.kv_heads;
  // A KV head of a sequence has one partly filled tile, or several if its GQA group is larger than a decode
  // tile. All other tiles are full.
  const int64_t decode_tiles = last_tiles * ceil_div(spec.group, tiling.decode_rows);
  const bool all_decode = tiling.order == AttentionOrder::whole;
  tiles_ = decode_tiles +
           (capacity.decode_only ? 0 : rows / (all_decode ? tiling.decode_rows : tiling.prefill_rows));

  // Load balancing needs at most one split at each boundary between two workers. AttentionOrder::segments
  // splits at every segment boundary instead, which makes smaller parts, so it gets room for more.
  const int64_t workers = tiling.decode_workers;
  const int64_t prefill_workers = tiling.split_prefill_workers();
  splits_ = tiling.order == AttentionOrder::segments ? 8 * workers : workers + prefill_workers;
  partial_rows_ = 2 * (workers * tiling.decode_rows + prefill_workers * tiling.prefill_rows);
  if (tiling.splits > 0) {
    splits_ = decode_tiles * (tiling.splits - 1);
    partial_rows_ = std::min(rows, decode_tiles * tiling.decode_rows) * tiling.splits;
  }

  arrivals_ = (2 + tiling.decode_workers + tiling.prefill_workers) * word_bytes;
  sequences_ = arrivals_ + splits_ * word_bytes;
  items_ =
      round_up(sequences_ + capacity.sequences * int64_t{sizeof(AttentionSequence)}, alignof(AttentionItem));
}

int64_t AttentionLayout::bytes() const { return items_ + item_capacity() * int64_t{sizeof(AttentionItem)}; }

AttentionWork AttentionLayout::view(std::byte* plan) const {
  return {.sequence_count = reinterpret_cast<const int32_t*>(plan),
          .sequences = reinterpret_cast<const AttentionSequence*>(plan + sequences_),
          .offsets = reinterpret_cast<const int32_t*>(plan + word_bytes),
          .arrivals = reinterpret_cast<int32_t*>(plan + arrivals_),
          .items = reinterpret_cast<const AttentionItem*>(plan + items_)};
}

}  // namespace infer_dist::kernels
