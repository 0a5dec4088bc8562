#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// Totals over results.
struct JobCounts {
  int64_t requests = 0;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  std::map<std::string, int64_t> finish_reasons;  // choices, of which a request has `n`
  std::map<std::string, int64_t> errors;          // requests, by error code
  std::map<int64_t, std::string> first_errors;    // the messages of the few lowest lines that failed

  void add_error(int64_t line, std::string_view code, std::string_view message);
  int64_t failed() const;
  // What exit code 3 reports. A job without requests has not failed.
  bool all_failed() const { return requests > 0 && failed() == requests; }

  JobCounts& operator+=(const JobCounts& other);
  bool operator==(const JobCounts&) const = default;
};

// "3 requests: 2 completed (length 1, stop 1), 1 failed (invalid_json 1); 9 prompt and 8 completion tokens"
std::string describe(const JobCounts& counts);
// The lines that end a job's summary: its first errors, and the fields that it ignored. Often there are none.
std::vector<std::string> describe_remarks(const JobCounts& counts,
                                          const std::set<std::string>& ignored_fields);

}  // namespace infer_dist
