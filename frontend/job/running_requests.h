#pragma once

#include <cstdint>
#include <map>

#include "frontend/job/result_line.h"

namespace infer_dist::frontend {

// Tracks a job's unanswered requests, and how many bytes of finished results come after them in input order,
// which a stream has to buffer. The sizes are estimates, because they throttle admission: the true sizes come
// from the writer threads, so using them would make batching depend on thread timing.
class RunningRequests {
 public:
  // Requests must be added in input order.
  void add(RequestLabel label);
  RequestLabel finish(int64_t line, const Completion& completion);

  int64_t size() const { return std::ssize(entries_); }
  // These two need at least one running request.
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
    int64_t bytes_behind = 0;  // size of the finished results between this entry and the next
  };

  std::map<int64_t, Entry> entries_;  // by line number
  int64_t held_bytes_ = 0;            // the sum of all entries' `bytes_behind`
};

}  // namespace infer_dist::frontend
