#pragma once

#include <cstdint>

#include "infer_dist/tensor.h"

// The host's description of an attention problem: the settings that last from step to step, and a step's
// sequences.

namespace infer_dist {

// A query at position p sees the keys from p - left to p + right.
struct AttentionMask {
  static constexpr int32_t unbounded = 1 << 30;

  int32_t left = unbounded;
  int32_t right = unbounded;  // 0 is causal
  // If true, query i is at position i. Otherwise the last query is aligned with the last key.
  bool top_left = false;
};

struct AttentionSpec {
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;   // of Q and K
  int32_t value_size = 0;  // of V and the output
  // Grouped-query attention (GQA): query head h reads KV head (h + group_offset) / group. The offset is for a
  // tensor-parallel shard whose first query head lies inside a group.
  int32_t group = 0;
  int32_t group_offset = 0;
  DType query_dtype = DType::bfloat16;
  DType kv_dtype = DType::bfloat16;
  int32_t page_size = 0;  // tokens per page, a power of two; 0 means a contiguous cache
  AttentionMask mask;
};

enum class AttentionBackend {
  automatic,
  native,    // the best of our kernels that the device runs
  mma_sync,  // our kernels for sm_80, on any GPU
  cudnn,
};

struct AttentionOptions {
  AttentionBackend backend = AttentionBackend::automatic;
  // Batch invariance: a query's result is bitwise the same in any batch, and whether the query is decoded,
  // verified as a draft or prefilled.
  bool fixed_order = false;
  // Split-KV: how many parts to cut a decoding sequence's keys into. 0 lets the planner balance the load.
  int32_t splits = 0;
};

// One sequence's lengths, and where its queries and keys are in the tensors.
struct AttentionSequence {
  // Its queries are q[entry, first_query : first_query + queries].
  int32_t entry = 0;
  int32_t first_query = 0;
  int32_t queries = 0;
  int32_t keys = 0;  // includes the new tokens; only an upper bound if KvCache::lengths is given
  // Key j is in slot s = first_key + j. That is k[cache_index, s] in a contiguous cache, and
  // k[page_table[cache_index, s / page_size], s % page_size] in a paged one.
  int32_t cache_index = 0;
  int32_t first_key = 0;
};

// Upper bounds on a plan. Launch shapes depend only on these, so a captured launch runs any plan within them.
struct AttentionCapacity {
  int32_t queries = 0;  // summed over the sequences
  int32_t sequences = 0;
  bool decode_only = false;  // no sequence has more than one query
};

}  // namespace infer_dist
