#pragma once

#include <utility>
#include <vector>

#include "infer_dist/attention.h"
#include "tests/kernels/attention/harness/case.h"

namespace infer_dist {

// Where a case's queries and keys lie. Pages and entries are shuffled, and every page index that a kernel has
// no reason to read is out of range, as far as the host's checks allow.
class PlacedTensors {
 public:
  explicit PlacedTensors(const AttentionCase& problem);

  std::vector<AttentionSequence> sequences;
  int64_t query_entries = 1;
  int64_t query_tokens = 1;
  int64_t cache_entries = 1;  // or pages
  int64_t cache_tokens = 1;
  int32_t most_keys = 1;  // of a sequence, as planned
  // The page indices: a table with rows of `table_width`, or a list with `page_offsets`.
  std::vector<int32_t> pages;
  int64_t table_width = 1;
  std::vector<int32_t> page_offsets;

  // The keys of a sequence that the window has not left. The others' slots hold NaN.
  Range live_keys(size_t sequence) const { return live_[sequence]; }
  // A live key's first two indices in the cache.
  std::pair<int64_t, int64_t> slot(size_t sequence, int64_t key) const;

  // For its first `count` sequences.
  AttentionBatch batch(size_t count) const;

 private:
  void place_queries(const AttentionCase& problem);
  void place_entries(const AttentionCase& problem, const std::vector<int32_t>& rows);
  void place_pages(const AttentionCase& problem, const std::vector<int32_t>& rows);

  int32_t page_size_;
  PageForm form_;
  std::vector<Range> live_;
  std::vector<int64_t> first_pages_;  // of each sequence, in `pages`
};

}  // namespace infer_dist
