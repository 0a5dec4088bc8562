#pragma once

#include <cstdint>

#include "core/base/range.h"
#include "infer_dist/attention_spec.h"

namespace infer_dist {

// The heads of one attention layer on one rank, and how its cache is paged.
// A cache is [pages, kv_heads, page_size, head_size].
struct AttentionShape {
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t group = 1;  // query heads for each KV head in the whole model
  // How many query heads of the first KV head lie on earlier ranks. Query head h reads KV head
  // (h + group_offset) / group.
  int32_t group_offset = 0;
  int32_t page_size = 0;  // tokens; a power of two
  int32_t window = 0;     // a query sees this many keys, its own included; 0 is all before it
  bool float8_cache = false;

  constexpr DType cache_dtype(DType activations) const {
    return float8_cache ? DType::float8_e4m3 : activations;
  }

  constexpr Range query_heads_of(int32_t kv_head) const {
    return intersect({kv_head * group - group_offset, (kv_head + 1) * group - group_offset},
                     {0, query_heads});
  }
  constexpr bool operator==(const AttentionShape&) const = default;
};

// How a plan keeps a query row's bits independent of its batch, and of how its sequence is cut into steps.
enum class AttentionOrder {
  free,      // it does not
  whole,     // decode tiles only, none of them split
  segments,  // the kernels sum each fixed segment of the keys apart, so a tile may be split between segments
};

// What a backend's attention kernels want from the planner. A worker is a thread block or a CPU task.
struct AttentionTiling {
  int32_t block_keys = 64;   // key ranges begin at its multiples, so a key's place in a loop is fixed
  int32_t decode_rows = 16;  // most query rows of a tile for decoding
  int32_t decode_workers = 1;
  int32_t prefill_rows = 128;   // most query rows of a tile for prefill
  int32_t prefill_workers = 1;  // 0: the decode workers take the prefill tiles too, in the same launch
  AttentionOrder order = AttentionOrder::free;
  int32_t splits = 0;                 // parts to cut each decode tile into; 0 leaves it to the planner
  bool merges_prefill_tiles = false;  // the prefill workers' own kernel does

  // How many workers may take parts of prefill tiles.
  constexpr int32_t split_prefill_workers() const {
    return prefill_workers == 0 ? decode_workers : merges_prefill_tiles ? prefill_workers : 0;
  }
};

}  // namespace infer_dist
