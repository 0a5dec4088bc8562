#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "core/tensor_view.h"
#include "kernels/attention/spec.h"

// A step as the caller of `Attention` describes it, and short ways to make the usual descriptions.

namespace infer_dist {

// All of it lies on the host. A paged cache has its page indices here, in one of two forms, where they are
// checked; or on the device, in KvCache::page_table, where they are not. A sequence's cache_index picks its
// row in both forms. Entries past its last key are not read, and those that have left its window may be
// negative.
struct AttentionBatch {
  std::span<const AttentionSequence> sequences;
  TensorView page_table;  // int32 [rows, pages of a row]
  // CSR: row r is page_indices[page_offsets[r] : page_offsets[r + 1]].
  std::span<const int32_t> page_offsets;
  std::span<const int32_t> page_indices;
};

// Sequence i has entry i of the queries, and entry or page row i of the cache.
std::vector<AttentionSequence> equal_sequences(int32_t count, int32_t queries, int32_t keys);

// The queries lie end to end in entry 0. Sequence i has entry or page row i of the cache; with `packed_keys`,
// the keys too lie end to end in entry 0.
std::vector<AttentionSequence> packed_sequences(std::span<const int32_t> queries,
                                                std::span<const int32_t> keys, bool packed_keys = false);

// Of up to four axes, of which the last is the fastest.
TensorView dense_view(void* data, DType dtype, std::initializer_list<int64_t> shape);

// The same elements with two axes exchanged: axes 1 and 2 of a dense HND cache, for instance.
TensorView swap_axes(TensorView view, int first, int second);

}  // namespace infer_dist
