#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/journal/job_record.h"

namespace infer_dist::frontend {

// A job as another process sees it, for the `status` command. docs/jobs.md describes the states.
struct JobStatus {
  enum class State { starting, running, stopped, interrupted, complete, changed };

  State state = State::starting;
  std::string holder;               // while starting or running: the process that has the lease
  std::optional<JobRecord> record;  // unset while a new job loads its model

  std::string_view state_name() const;
  // At the rate of the latest run. Unset if that, or the input's length, is not known.
  std::optional<double> seconds_left() const;
};

// Reads the job's record and lease, and changes nothing. `name` is the job's output, or its record or
// journal. Throws InputError if there is no such job.
JobStatus read_job_status(const std::filesystem::path& name, const std::string& this_host,
                          std::chrono::milliseconds heartbeat = JobOptions().heartbeat);

}  // namespace infer_dist::frontend
