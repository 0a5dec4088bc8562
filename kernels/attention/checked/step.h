#pragma once

#include <vector>

#include "infer_dist/attention.h"
#include "kernels/attention/checked/needs.h"
#include "kernels/attention/tensors.h"

namespace infer_dist {

struct PageCounts {
  int64_t total = 0;
  int64_t longest_row = 0;
};

// A batch that has been checked, as the planner and the kernels take it.
struct CheckedStep {
  // With pages from the host, a sequence's cache_index is where its own begin in `pages`.
  std::vector<AttentionSequence> sequences;
  std::vector<int32_t> pages;
  bool has_pages = false;
  PageCounts used;
  PageCounts offered;  // by the caller's table or list, used or not
  AttentionCapacity capacity;
  PlanNeeds needs;
};

CheckedStep checked_step(const AttentionSpec& spec, const AttentionBatch& batch);

// Checks the values in the lengths and the page table of a cache that lies on the host, and fits the step.
void check_cache_values(const AttentionSpec& spec, const CheckedStep& step, const KvCache& cache,
                        bool appending);

}  // namespace infer_dist
