#pragma once

#include "kernels/attention/spec.h"

namespace infer_dist {

// In elements, from one entry or page, head, and token to the next. A head's elements are adjacent.
struct FusedStrides {
  int64_t entry = 0;
  int64_t head = 0;
  int64_t token = 0;

  bool operator==(const FusedStrides&) const = default;
};

// What an execution plan is built for. An entry of the batch is a sequence.
struct FusedShape {
  DType dtype = DType::bfloat16;
  int64_t entries = 0;
  int64_t query_heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t value_size = 0;
  int64_t queries = 0;          // the most of an entry
  int64_t keys = 0;             // likewise, and a whole number of pages
  int64_t pages = 0;            // of the cache
  int64_t page_size = 0;        // 0: an entry's keys are adjacent, and begin where a list says
  bool listed_queries = false;  // its rows of Q and of the results do likewise
  int32_t left = AttentionMask::unbounded;
  int32_t right = AttentionMask::unbounded;
  bool top_left = false;
  bool has_soft_cap = false;
  bool has_lse = false;
  FusedStrides q, k, v, out, lse;

  bool operator==(const FusedShape&) const = default;
};

}  // namespace infer_dist
