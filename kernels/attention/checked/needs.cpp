#include "kernels/attention/checked/needs.h"

#include <algorithm>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

std::string shortage(Need need, int64_t room, int64_t needed) {
  const auto lacks = [&](const char* unit) {
    return fmt::format("has {} {}, but the plan needs {}", room, unit, needed);
  };
  switch (need) {
    case Need::sequences: return lacks("sequences");
    case Need::query_entries:
    case Need::cache_entries: return lacks("batch entries");
    case Need::query_tokens:
    case Need::cache_tokens: return lacks("tokens");
    case Need::keys: return fmt::format("covers {} keys, but the plan has a sequence of {}", room, needed);
    case Need::pages:
      return fmt::format("has {} pages, but the plan's page indices reach {}", room, needed - 1);
    case Need::host_pages: return "is given on the device, but the plan has page indices of its own";
    case Need::table_rows: return room == 0 ? "is missing, and the plan has no page indices" : lacks("rows");
    case Need::table_columns: return lacks("pages in a row");
    case Need::list_length: return lacks("page indices");
    case Need::dropped_pages: return "may move a window onto pages whose indices are negative in the plan";
    case Need::surplus_queries:
      return "cannot be appended: the plan has a sequence with more queries than keys";
    case Need::count: break;
  }
  return {};
}

}  // namespace

void PlanNeeds::raise(Need need, int64_t count) {
  int64_t& most = counts_[static_cast<size_t>(need)];
  most = std::max(most, count);
}

void TensorLimits::lower(Need need, int64_t count, const char* tensor) {
  Limit& limit = limits_[static_cast<size_t>(need)];
  if (count < limit.count) limit = {count, tensor};
}

void TensorLimits::lower(const TensorLimits& other) {
  for (size_t index = 0; index < limits_.size(); ++index) {
    lower(static_cast<Need>(index), other.limits_[index].count, other.limits_[index].tensor);
  }
}

void TensorLimits::require(const PlanNeeds& needs, const char* prefix) const {
  for (size_t index = 0; index < limits_.size(); ++index) {
    const auto need = static_cast<Need>(index);
    if (const Limit& limit = limits_[index]; needs[need] > limit.count) {
      throw InputError("{}{} {}", prefix, limit.tensor, shortage(need, limit.count, needs[need]));
    }
  }
}

}  // namespace infer_dist::kernels
