#pragma once

#include <utility>
#include <vector>

#include "infer_dist/attention.h"
#include "tests/kernels/attention/harness/case.h"

namespace infer_dist::kernels {

// Lays out a case's queries and keys in their tensors. Pages and batch entries are shuffled. Page indices
// that a kernel should not read are out of range, as far as the host's checks allow.
class PlacedTensors {
 public:
  explicit PlacedTensors(const AttentionCase& problem);

  std::vector<AttentionSequence> sequences;
  int64_t query_entries = 1;
  int64_t query_tokens = 1;
  int64_t cache_entries = 1;  // batch entries, or pages
  int64_t cache_tokens = 1;
  int32_t most_keys = 1;  // the longest planned KV length
  // The page indices: a table with rows of `table_width`, or a list with `page_offsets`.
  std::vector<int32_t> pages;
  int64_t table_width = 1;
  std::vector<int32_t> page_offsets;

  // The keys of a sequence that are still within its sliding window. The slots of the others hold NaN.
  Range live_keys(size_t sequence) const { return live_[sequence]; }
  // A live key's first two indices in the cache.
  std::pair<int64_t, int64_t> slot(size_t sequence, int64_t key) const;

  // The batch of the first `count` sequences.
  AttentionBatch batch(size_t count) const;

 private:
  void place_queries(const AttentionCase& problem);
  void place_entries(const AttentionCase& problem, const std::vector<int32_t>& rows);
  void place_pages(const AttentionCase& problem, const std::vector<int32_t>& rows);

  int32_t page_size_;
  PageForm form_;
  std::vector<Range> live_;
  std::vector<int64_t> first_pages_;  // each sequence's offset in `pages`
};

}  // namespace infer_dist::kernels
