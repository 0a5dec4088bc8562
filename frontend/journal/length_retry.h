#pragma once

#include <cstdint>
#include <optional>

#include "frontend/job/job_options.h"
#include "frontend/job/result_line.h"

namespace infer_dist::frontend {

// The rule of --retry length: a result that was cut short runs again only if its request now has a larger
// limit. A retry that was interrupted therefore keeps what it has done, and repeating a finished one runs
// nothing.
class LengthRetry {
 public:
  LengthRetry(const JobIdentity& before, const JobIdentity& now);

  bool default_is_raised() const { return default_now_ > default_before_; }
  // `before` with the raised default, which is the one change of settings that the retry allows.
  JobIdentity with_raised_default(JobIdentity before, const JobIdentity& now) const;

  // `result` has a choice that ended with "length". `request` is what its line has now, and may have been
  // edited.
  bool runs_again(const ResultSummary& result, const RequestLine& request) const;

 private:
  // The limit of requests that give none. INT64_MAX if there is no limit.
  int64_t default_before_;
  int64_t default_now_;
};

}  // namespace infer_dist::frontend
