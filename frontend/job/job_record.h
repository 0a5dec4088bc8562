#pragma once

#include <string>
#include <string_view>

#include "frontend/job/job_counts.h"
#include "frontend/job/job_options.h"
#include "frontend/job/result_line.h"

namespace infer_dist {

// The .meta.json file.
struct JobRecord {
  static constexpr int format_version = 2;
  enum class State { unfinished, stopped, complete };

  bool complete() const { return state == State::complete; }

  State state = State::unfinished;
  bool retrying = false;  // the errors of earlier runs have been dropped, and those since are to stay
  JobIdentity identity;
  std::string input_hash;  // empty until a pipe has been read to its end
  ResultStamp stamp;
  JobCounts counts;
};

std::string record_text(const JobRecord& record);
// Throws InputError with the reason.
JobRecord parse_record(std::string_view text);

// What keeps a job with identity `now` from going on where `before` stopped. Empty when nothing does.
std::string identity_change(const JobIdentity& before, const JobIdentity& now);

}  // namespace infer_dist
