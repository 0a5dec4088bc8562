#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// A plan is made before its tensors are known, and a captured launch knows its tensors before its later
// plans. So each side is reduced to a few counts, which are compared whenever either is new.

namespace infer_dist {

enum class Need {
  sequences,
  query_entries,
  query_tokens,
  keys,           // of the longest sequence
  cache_entries,  // of a contiguous cache
  cache_tokens,   // likewise
  pages,          // one more than the highest index that the plan holds
  host_pages,     // how many indices it holds
  table_rows,     // of a page table on the device
  table_columns,
  list_length,      // likewise, as CSR
  dropped_pages,    // negative indices before the windows
  surplus_queries,  // the most by which a sequence's queries outnumber its keys
  count,
};

class PlanNeeds {
 public:
  int64_t operator[](Need need) const { return counts_[static_cast<size_t>(need)]; }
  void raise(Need need, int64_t count);

 private:
  std::array<int64_t, static_cast<size_t>(Need::count)> counts_{};
};

// For each need, the most that some tensors allow, and which of them allows no more.
class TensorLimits {
 public:
  void lower(Need need, int64_t count, const char* tensor);
  void lower(const TensorLimits& other);

  // Throws an InputError that names the tensor, after `prefix`.
  void require(const PlanNeeds& needs, const char* prefix = "") const;

 private:
  struct Limit {
    int64_t count = INT64_MAX;
    const char* tensor = nullptr;  // a literal
  };
  std::array<Limit, static_cast<size_t>(Need::count)> limits_;
};

}  // namespace infer_dist
