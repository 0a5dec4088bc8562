#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>

#include "frontend/job/job_input.h"
#include "frontend/job/result_line.h"

namespace infer_dist {

// Where a job's results go. They arrive as they finish, and end up in input order. One thread at a time may
// use it, but any may call the first two methods meanwhile.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  // Whether an earlier run has left this line's result.
  virtual bool has_result(int64_t /*line*/) const { return false; }
  // No request should start while more than this waits behind one that is still running.
  virtual int64_t max_held_bytes() const { return std::numeric_limits<int64_t>::max(); }

  virtual void put(ResultLine result) = 0;
  // Called after every result, and now and then while there is none.
  virtual void maintain() {}
  // Called once, when every request has its result.
  virtual void finish(const JobInput& /*input*/, const std::set<std::string>& /*ignored_fields*/) {}
  // Called instead, when the job stops before that.
  virtual void stop(const std::set<std::string>& /*ignored_fields*/) {}

  // Those of earlier runs included.
  virtual const JobCounts& counts() const = 0;
};

}  // namespace infer_dist
