#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist::frontend {

// Totals over a job's results, for its summary and its record.
struct JobCounts {
  int64_t requests = 0;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  std::map<std::string, int64_t> finish_reasons;  // the number of choices with each finish reason
  std::map<std::string, int64_t> errors;          // the number of requests with each error code
  std::map<int64_t, std::string> first_errors;    // messages by line, for the first few failed lines

  void add_error(int64_t line, std::string_view code, std::string_view message);
  int64_t failed() const;
  // The condition for exit code 3. A job without requests has not failed.
  bool all_failed() const { return requests > 0 && failed() == requests; }

  JobCounts& operator+=(const JobCounts& other);
  bool operator==(const JobCounts&) const = default;
};

// The summary line: "3 requests: 2 completed (length 1, stop 1), 1 failed (invalid_json 1); 9 prompt and
// ...".
std::string describe(const JobCounts& counts);
// The lines that follow the summary, if any: the first errors, and the ignored fields.
std::vector<std::string> describe_remarks(const JobCounts& counts,
                                          const std::set<std::string>& ignored_fields);

}  // namespace infer_dist::frontend
