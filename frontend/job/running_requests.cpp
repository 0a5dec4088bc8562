#include "frontend/job/running_requests.h"

#include <utility>

namespace infer_dist::frontend {

void RunningRequests::add(RequestLabel label) {
  const int64_t line = label.line;
  entries_.emplace_hint(entries_.end(), line, Entry{std::move(label)});
}

RequestLabel RunningRequests::finish(int64_t line, const Completion& completion) {
  const auto found = entries_.find(line);
  Entry& entry = found->second;
  if (found == entries_.begin()) {
    held_bytes_ -= entry.bytes_behind;
  } else {
    const int64_t bytes = likely_result_bytes(entry.label, completion);
    std::prev(found)->second.bytes_behind += bytes + entry.bytes_behind;
    held_bytes_ += bytes;
  }
  return std::move(entries_.extract(found).mapped().label);
}

}  // namespace infer_dist::frontend
