#pragma once

#include <vector>

#include "infer_dist/attention.h"
#include "kernels/attention/checked/needs.h"
#include "kernels/attention/tensors.h"

namespace infer_dist::kernels {

struct PageCounts {
  int64_t total = 0;
  int64_t longest_row = 0;
};

// A validated batch, in the form that the planner and the kernels take.
struct CheckedStep {
  // If the host gave the page indices, each sequence's cache_index is rewritten to its offset in `pages`.
  std::vector<AttentionSequence> sequences;
  std::vector<int32_t> pages;
  bool has_pages = false;
  PageCounts used;
  PageCounts offered;  // the size of the caller's table or list, with its unused entries
  AttentionCapacity capacity;
  PlanNeeds needs;
};

CheckedStep checked_step(const AttentionSpec& spec, const AttentionBatch& batch);

// Checks the values in the cache's `lengths` and `page_table`. It is only for the CPU, where the host can
// read those tensors. Their shapes must have been checked against the step.
void check_cache_values(const AttentionSpec& spec, const CheckedStep& step, const KvCache& cache,
                        bool appending);

}  // namespace infer_dist::kernels
