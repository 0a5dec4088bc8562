#pragma once

#include <set>
#include <string>
#include <string_view>

#include "frontend/job/job_counts.h"
#include "frontend/job/job_input.h"
#include "frontend/job/job_options.h"
#include "frontend/job/result_line.h"

namespace infer_dist::frontend {

// What the run that wrote a record had done by then. All zero in a record from before version 4.
struct LatestRun {
  std::string token;    // that of the run's lease
  int64_t started = 0;  // when generation began, in seconds since 1970
  double seconds = 0;
  int64_t requests = 0;
  int64_t completion_tokens = 0;
  int64_t prompt_tokens = 0;

  double requests_per_second() const { return static_cast<double>(requests) / seconds; }
  double tokens_per_second() const { return static_cast<double>(completion_tokens) / seconds; }
};

// The .meta.json file: a job's state, and what identifies its model, settings and input, so that a later run
// can tell whether it is the same job. docs/jobs.md lists the keys.
struct JobRecord {
  static constexpr int format_version = 4;
  enum class State { unfinished, stopped, complete };

  bool complete() const { return state == State::complete; }

  // Whether it was read from a version 2 file. There, `model_hash` covers only part of the model, the journal
  // has no checksums, and `context_length` and the output's size and hash are missing. Records are always
  // written in the newest version.
  bool version_2 = false;
  State state = State::unfinished;
  bool retrying = false;  // --retry-failed has dropped earlier runs' errors; newer errors are kept
  JobIdentity identity;
  std::string model_hash;      // empty while it is being computed; no result is saved until then
  int32_t context_length = 0;  // the same for all requests; 0 until the job has started
  InputHashes input;
  // For a complete job: the output's file size, and its OutputContents::hash.
  int64_t output_bytes = 0;
  std::string output_hash;
  // For a complete job with --template: a hash of the table's bytes, and the Table::stamp of its input.
  std::string table_hash;
  std::string table_input_stamp;
  int64_t table_bytes = 0;  // its size; 0 in a record from before version 4
  ResultHeader header;
  JobCounts counts;
  std::set<std::string> ignored_fields;
  JobOrigin origin;
  LatestRun latest_run;
  int64_t total_requests = 0;  // in the input; 0 if unknown, as for a pipe
};

std::string record_text(const JobRecord& record);
// Throws InputError if the record is malformed or has an unknown version.
JobRecord parse_record(std::string_view text);

// Describes the first setting that differs, for an error message. Empty if none does.
std::string settings_change(const JobIdentity& before, const JobIdentity& now);

}  // namespace infer_dist::frontend
