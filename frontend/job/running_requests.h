#pragma once

#include <cstdint>
#include <map>

#include "frontend/job/result_line.h"

namespace infer_dist {

// The labels of the requests that have no result yet, and the size of the results that lie behind them in
// input order. Sizes are estimates, since the true ones come from other threads, at moments that vary.
class RunningRequests {
 public:
  // In input order.
  void add(RequestLabel label);
  RequestLabel finish(int64_t line, const Completion& completion);

  int64_t size() const { return std::ssize(entries_); }
  // Of at least one.
  const RequestLabel& first() const { return entries_.begin()->second.label; }
  const RequestLabel& last() const { return entries_.rbegin()->second.label; }
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [line, entry] : entries_) visit(entry.label);
  }

  int64_t held_bytes() const { return held_bytes_; }

 private:
  struct Entry {
    RequestLabel label;
    int64_t bytes_behind = 0;  // of the results from here to the next entry
  };

  std::map<int64_t, Entry> entries_;  // by line
  int64_t held_bytes_ = 0;            // the sum of theirs
};

}  // namespace infer_dist
