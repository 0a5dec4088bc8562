#pragma once

#include <cstdint>

#include "infer_dist/tensor.h"

// What the host knows of an attention problem: what stays the same from step to step, and a step's sequences.

namespace infer_dist {

// A query at position p sees the keys from p - left to p + right.
struct AttentionMask {
  static constexpr int32_t unbounded = 1 << 30;

  int32_t left = unbounded;
  int32_t right = unbounded;  // 0 is causal
  // Query i is at position i. Otherwise the last query is at the position of the last key.
  bool top_left = false;
};

struct AttentionSpec {
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;   // of Q and K
  int32_t value_size = 0;  // of V and the output
  // Query head h reads KV head (h + group_offset) / group. The offset serves a shard that begins in
  // mid-group.
  int32_t group = 0;
  int32_t group_offset = 0;
  DType query_dtype = DType::bfloat16;
  DType kv_dtype = DType::bfloat16;
  int32_t page_size = 0;  // tokens, a power of two; 0 is a contiguous cache
  AttentionMask mask;
};

enum class AttentionBackend {
  automatic,
  native,    // our kernels, the best that the device runs
  mma_sync,  // our kernels for sm_80, on any GPU
  cudnn,
};

struct AttentionOptions {
  AttentionBackend backend = AttentionBackend::automatic;
  // A query row has the same bits whether it is decoded, verified or prefilled, and in any batch.
  bool fixed_order = false;
  int32_t splits = 0;  // parts to cut a decoded sequence's keys into; 0 balances them over the device
};

struct AttentionSequence {
  // Its queries are q[entry, first_query : first_query + queries].
  int32_t entry = 0;
  int32_t first_query = 0;
  int32_t queries = 0;
  int32_t keys = 0;  // only an upper bound, when the run is given lengths on the device
  // Key j lies in slot s = first_key + j: of k[cache_index] in a contiguous cache, and in a paged one at
  // k[page_table[cache_index, s / page_size], s % page_size].
  int32_t cache_index = 0;
  int32_t first_key = 0;
};

// The most that a plan holds. Launches depend on this alone, so a captured one runs any plan within it.
struct AttentionCapacity {
  int32_t queries = 0;  // of all sequences together
  int32_t sequences = 0;
  bool decode_only = false;  // no sequence has more than one query
};

}  // namespace infer_dist
