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

// An entry is a sequence, or a chunk of its queries. A launch takes the step's entries from `first_entry` on.
struct CudnnBatch {
  AttentionSpec spec;
  AttentionWork work;
  bool decoding = false;
  int32_t chunk = 0;  // most queries of an entry; 0 leaves sequences whole
  int32_t first_entry = 0;
  int32_t entries = 0;
  int32_t table_width = 0;
  // When a contiguous cache is decoded, each sequence's keys are one page. Pages begin this many elements
  // apart.
  int64_t k_page_stride = 0;
  int64_t v_page_stride = 0;
  CudnnLists lists{};
};

}  // namespace infer_dist
