#pragma once

#include <set>
#include <string>
#include <string_view>

#include "frontend/job/job_counts.h"
#include "frontend/job/job_input.h"
#include "frontend/job/job_options.h"
#include "frontend/job/result_line.h"

namespace infer_dist {

// The .meta.json file.
struct JobRecord {
  static constexpr int format_version = 3;
  enum class State { unfinished, stopped, complete };

  bool complete() const { return state == State::complete; }

  // It was read from version 2, whose `model_hash` covers only some of the model, whose journal has no
  // checksums, and which lacks `context_length` and the output's size and hash. It is never written so.
  bool version_2 = false;
  State state = State::unfinished;
  bool retrying = false;  // the errors of earlier runs have been dropped, and those since are to stay
  JobIdentity identity;
  std::string model_hash;      // empty while it is being computed, during which no result is saved
  int32_t context_length = 0;  // that all of the job's requests get; zero until it has started
  InputHashes input;
  // Of a complete job's output: the file's size, and OutputContents::hash.
  int64_t output_bytes = 0;
  std::string output_hash;
  ResultHeader header;
  JobCounts counts;
  std::set<std::string> ignored_fields;
};

std::string record_text(const JobRecord& record);
// Throws InputError with the reason.
JobRecord parse_record(std::string_view text);

// Names a setting that differs between the two. Empty when none does.
std::string settings_change(const JobIdentity& before, const JobIdentity& now);

}  // namespace infer_dist
