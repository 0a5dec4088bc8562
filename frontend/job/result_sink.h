#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>

#include "frontend/job/job_input.h"
#include "frontend/job/result_line.h"

namespace infer_dist::frontend {

// The destination of a job's results: files (JobFiles) or a stream (OrderedStream). Results arrive in the
// order in which they finish, and end up in input order. It is not thread-safe, except for `has_result` and
// `max_held_bytes`.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  // Whether an earlier run has already answered this line.
  virtual bool has_result(int64_t /*line*/) const { return false; }
  // Backpressure: no new request should start while more result bytes than this wait behind an unfinished
  // one.
  virtual int64_t max_held_bytes() const { return std::numeric_limits<int64_t>::max(); }

  virtual void put(ResultLine result) = 0;
  // For periodic work such as syncing. Called after every result, and regularly while none arrives.
  virtual void maintain() {}
  // Called once, when every request has its result.
  virtual void finish(const JobInput& /*input*/, const std::set<std::string>& /*ignored_fields*/) {}
  // Called instead of `finish` if the job is stopped early.
  virtual void stop(const std::set<std::string>& /*ignored_fields*/) {}

  // Includes the results of earlier runs.
  virtual const JobCounts& counts() const = 0;
};

}  // namespace infer_dist::frontend
