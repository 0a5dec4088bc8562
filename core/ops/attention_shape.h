#pragma once

#include <cstdint>
#include <optional>

#include "core/base/range.h"
#include "infer_dist/attention_spec.h"

namespace infer_dist {

// One attention layer's heads on one rank, and the layout of its KV cache: [pages, kv_heads, page_size,
// head_size].
struct AttentionShape {
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t group = 1;  // the GQA group size: query heads for each KV head, before sharding
  // How many query heads of the first KV head lie on earlier ranks. Query head h reads KV head
  // (h + group_offset) / group.
  int32_t group_offset = 0;
  int32_t page_size = 0;          // in tokens; a power of two
  int32_t window = 0;             // a query sees this many keys, including its own; 0: no sliding window
  std::optional<DType> kv_dtype;  // unset: the queries' type

  constexpr DType cache_dtype(DType queries) const { return kv_dtype.value_or(queries); }

  constexpr Range query_heads_of(int32_t kv_head) const {
    return intersect({kv_head * group - group_offset, (kv_head + 1) * group - group_offset},
                     {0, query_heads});
  }
  constexpr bool operator==(const AttentionShape&) const = default;
};

// For --reproducible: how the attention planner keeps a query's result bitwise independent of the batch and
// of how the prompt was chunked.
enum class AttentionOrder {
  free,      // no such guarantee
  whole,     // the planner uses only decode tiles, and no split-KV
  segments,  // the kernels reduce fixed segments of keys separately, so split-KV may cut between segments
};

// What a backend's attention kernels want from the planner. A worker is a thread block or a CPU task.
struct AttentionTiling {
  // The kernels read keys in blocks of this many. Split-KV cuts only between blocks, so a key has the same
  // index within its block however the work is split.
  int32_t block_keys = 64;
  int32_t decode_rows = 16;  // the most query rows in a decode tile
  int32_t decode_workers = 1;
  int32_t prefill_rows = 128;   // the most query rows in a prefill tile
  int32_t prefill_workers = 1;  // 0: the decode workers take the prefill tiles too, in the same launch
  AttentionOrder order = AttentionOrder::free;
  int32_t splits = 0;                 // split-KV parts for each decode tile; 0 lets the planner choose
  bool merges_prefill_tiles = false;  // whether the prefill workers' kernel can merge split tiles

  // The number of workers over which a prefill tile may be split by split-KV. 0 if it cannot be split.
  constexpr int32_t split_prefill_workers() const {
    return prefill_workers == 0 ? decode_workers : merges_prefill_tiles ? prefill_workers : 0;
  }
};

}  // namespace infer_dist
