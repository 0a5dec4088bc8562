#pragma once

#include "kernels/attention/work.h"

namespace infer_dist {

// cuDNN reads the pages of whole blocks of keys, and none of its blocks has more than this many.
constexpr int32_t cudnn_block_keys = 256;

// Arrays in the workspace, by entry of cuDNN's batch. fused.h describes the first ones.
struct CudnnLists {
  int32_t* query_counts;
  int32_t* key_counts;
  int32_t* k_pages;
  int32_t* v_pages;
  int64_t* q_starts;
  int64_t* k_starts;
  int64_t* v_starts;
  int64_t* out_starts;
  int64_t* lse_starts;
  // For decoding, which cuDNN does well only with evenly spaced rows: [entries, query heads, size].
  uint16_t* q;
  uint16_t* out;
  float* lse;
};

// One launch's part of a step. Entry i is sequence first_sequence + i, or is left empty if that is of the
// other kind: cuDNN has a kernel for single queries and one for several, and each is slow on the other's
// work.
struct CudnnBatch {
  AttentionSpec spec;
  AttentionWork work;
  bool decoding = false;  // it takes the sequences of one query
  int32_t first_sequence = 0;
  int32_t entries = 0;
  int32_t table_width = 0;
  // When a contiguous cache is decoded, each sequence's keys are one page. Pages begin this many elements
  // apart.
  int64_t k_page_stride = 0;
  int64_t v_page_stride = 0;
  CudnnLists lists{};
};

}  // namespace infer_dist
