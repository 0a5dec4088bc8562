#pragma once

#include "kernels/attention/work.h"

namespace infer_dist::kernels {

// The most keys that cuDNN's kernels process as one block. They read the page table for whole blocks, even
// past a sequence's end.
constexpr int32_t cudnn_block_keys = 256;

// The index arrays ("lists") that cuDNN reads, indexed by batch entry and stored in the workspace.
// fused::Argument in fused.h gives their shapes.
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
  // Dense copies for decoding, which cuDNN runs well only on evenly spaced rows: [entries, query heads,
  // size].
  uint16_t* q;
  uint16_t* out;
  float* lse;
};

// The part of a step that one cuDNN launch runs. Entry i is sequence first_sequence + i. Decode and prefill
// sequences go to separate launches, since cuDNN's kernel for each is slow on the other, and the entries of
// the other kind are left empty.
struct CudnnBatch {
  AttentionSpec spec;
  AttentionWork work;
  bool decoding = false;  // this launch takes the sequences with one query
  int32_t first_sequence = 0;
  int32_t entries = 0;
  int32_t table_width = 0;
  // To decode from a contiguous cache, each sequence's keys are presented as one page. These are the
  // distances between page starts, in elements.
  int64_t k_page_stride = 0;
  int64_t v_page_stride = 0;
  CudnnLists lists{};
};

}  // namespace infer_dist::kernels
