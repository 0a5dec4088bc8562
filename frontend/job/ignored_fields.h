#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "frontend/protocol/request_line.h"

namespace infer_dist {

// The names of the user's own columns, which requests pass over. Any thread may use it.
class IgnoredFields {
 public:
  // Rows whose keys are data would otherwise fill the memory, the log and the record.
  static constexpr size_t max_names = 100;

  // Returns a warning for each name that is new.
  std::vector<std::string> note(const RequestLine& line);
  std::set<std::string> names() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> names_;
};

}  // namespace infer_dist
