#pragma once

#include "kernels/attention/spec.h"

namespace infer_dist::kernels {

// Strides in elements between batch entries (or pages), heads and tokens. A head's own elements are
// contiguous.
struct FusedStrides {
  int64_t entry = 0;
  int64_t head = 0;
  int64_t token = 0;

  bool operator==(const FusedStrides&) const = default;
};

// Everything that a cuDNN execution plan is compiled for. Each batch entry is one sequence.
struct FusedShape {
  DType dtype = DType::bfloat16;
  int64_t entries = 0;
  int64_t query_heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t value_size = 0;
  int64_t queries = 0;          // maximum query length of a sequence
  int64_t keys = 0;             // maximum KV length of a sequence; if paged, a multiple of page_size
  int64_t pages = 0;            // pages in the cache
  int64_t page_size = 0;        // 0 means contiguous keys, at ragged offsets
  bool listed_queries = false;  // Q and the results are at ragged offsets
  int32_t left = AttentionMask::unbounded;
  int32_t right = AttentionMask::unbounded;
  bool top_left = false;
  bool has_soft_cap = false;
  bool has_lse = false;
  FusedStrides q, k, v, out, lse;

  bool operator==(const FusedShape&) const = default;
};

}  // namespace infer_dist::kernels
