#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Checks that a plan fits the tensors, whichever comes first. Normally the plan is made first, but a captured
// launch fixes its tensors before later plans exist. So each side is reduced to a few counts (PlanNeeds and
// TensorLimits), which are compared whenever either changes.

namespace infer_dist::kernels {

enum class Need {
  sequences,
  query_entries,
  query_tokens,
  keys,           // the longest sequence's KV length
  cache_entries,  // batch entries of a contiguous cache
  cache_tokens,   // tokens per entry of a contiguous cache
  pages,          // the plan's highest page index, plus one
  host_pages,     // how many page indices the plan holds
  table_rows,     // rows of a page table on the device
  table_columns,
  list_length,      // length of a flat page list on the device
  dropped_pages,    // nonzero if pages before a sliding window have negative indices
  surplus_queries,  // the largest excess of a sequence's queries over its keys
  count,
};

class PlanNeeds {
 public:
  int64_t operator[](Need need) const { return counts_[static_cast<size_t>(need)]; }
  void raise(Need need, int64_t count);

 private:
  std::array<int64_t, static_cast<size_t>(Need::count)> counts_{};
};

// For each need, the most that a set of tensors allows, and the tensor that sets this limit.
class TensorLimits {
 public:
  void lower(Need need, int64_t count, const char* tensor);
  void lower(const TensorLimits& other);

  // Throws an InputError if a need exceeds its limit. The message is `prefix`, the tensor's name and the
  // shortfall.
  void require(const PlanNeeds& needs, const char* prefix = "") const;

 private:
  struct Limit {
    int64_t count = INT64_MAX;
    const char* tensor = nullptr;  // a string literal
  };
  std::array<Limit, static_cast<size_t>(Need::count)> limits_;
};

}  // namespace infer_dist::kernels
