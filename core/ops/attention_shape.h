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
  int32_t window = 0;             // a query sees this many keys, its own included; 0: no sliding window
  std::optional<DType> kv_dtype;  // unset: the queries' type

  constexpr DType cache_dtype(DType queries) const { return kv_dtype.value_or(queries); }

  constexpr Range query_heads_of(int32_t kv_head) const {
    return intersect({kv_head * group - group_offset, (kv_head + 1) * group - group_offset},
                     {0, query_heads});
  }
  constexpr bool operator==(const AttentionShape&) const = default;
};

// For --reproducible: how a plan keeps a query row's bits independent of its batch, and of its prompt's
// chunks.
enum class AttentionOrder {
  free,      // not at all
  whole,     // it uses only decode tiles, and no split-KV
  segments,  // the kernels sum fixed segments of the keys separately, so a tile may be split at their bounds
};

// What a backend's attention kernels want from the planner. A worker is a thread block or a CPU task.
struct AttentionTiling {
  int32_t block_keys = 64;   // key ranges begin at multiples of this, so a key keeps its place in a block
  int32_t decode_rows = 16;  // most query rows of a tile for decoding
  int32_t decode_workers = 1;
  int32_t prefill_rows = 128;   // most query rows of a tile for prefill
  int32_t prefill_workers = 1;  // 0: the decode workers take the prefill tiles too, in the same launch
  AttentionOrder order = AttentionOrder::free;
  int32_t splits = 0;                 // parts to cut each decode tile into; 0 leaves it to the planner
  bool merges_prefill_tiles = false;  // whether the prefill workers' kernel can merge split tiles

  // How many workers may take parts of prefill tiles.
  constexpr int32_t split_prefill_workers() const {
    return prefill_workers == 0 ? decode_workers : merges_prefill_tiles ? prefill_workers : 0;
  }
};

}  // namespace infer_dist
