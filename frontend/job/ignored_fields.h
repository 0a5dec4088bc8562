#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "frontend/protocol/request_line.h"

namespace infer_dist::frontend {

// Collects the names of the request members that were ignored as the user's own columns, for the job's
// summary and record. Thread-safe.
class IgnoredFields {
 public:
  // Without a cap, rows that use data as keys would fill the memory, the log and the record.
  static constexpr size_t max_names = 100;

  // Records the line's unknown fields, and returns a warning for each name that is new.
  std::vector<std::string> note(const RequestLine& line);
  std::set<std::string> names() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> names_;
};

}  // namespace infer_dist::frontend
