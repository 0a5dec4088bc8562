#include "frontend/journal/job_status.h"

#include <array>

#include "core/base/error.h"
#include "frontend/io/replace_file.h"
#include "frontend/job/time_left.h"
#include "frontend/journal/job_paths.h"
#include "frontend/journal/lease.h"

namespace infer_dist::frontend {
namespace {

// An unfinished job has no output yet, so a shell completes its name to one of the side files.
JobPaths paths_of_job(const std::string& name) {
  JobPaths paths(name);
  if (path_exists(paths.record) || path_exists(paths.lease)) return paths;
  for (const std::string_view ending : {".meta.json", ".partial", ".lock", "."}) {
    if (name.ends_with(ending)) return JobPaths(name.substr(0, name.size() - ending.size()));
  }
  return paths;
}

// Older records lack some sizes, which are then 0.
bool has_recorded_size(const std::filesystem::path& path, int64_t bytes) {
  return path_exists(path) && (bytes == 0 || File(path, File::Mode::read).size() == bytes);
}

JobStatus::State state_at_rest(const JobRecord& record, JobPaths paths) {
  if (record.state == JobRecord::State::stopped) return JobStatus::State::stopped;
  if (!record.complete()) return JobStatus::State::interrupted;
  if (!record.table_hash.empty()) paths.place_results_beside_table();
  // A run that takes up a complete job removes the output just before it writes the record.
  if (!path_exists(paths.output) && path_exists(paths.journal)) return JobStatus::State::interrupted;
  const bool intact = paths.table.empty() ? has_recorded_size(paths.output, record.output_bytes)
                                          : has_recorded_size(paths.table, record.table_bytes);
  return intact ? JobStatus::State::complete : JobStatus::State::changed;
}

}  // namespace

std::string_view JobStatus::state_name() const {
  constexpr std::array<std::string_view, 6> names = {"starting",    "running",  "stopped",
                                                     "interrupted", "complete", "changed"};
  return names.at(static_cast<size_t>(state));
}

std::optional<double> JobStatus::seconds_left() const {
  if (state == State::complete) return 0;
  if (!record || record->complete() || record->total_requests == 0) return std::nullopt;
  return estimate_seconds_left(record->total_requests - record->counts.requests, record->latest_run.requests,
                               record->latest_run.seconds);
}

JobStatus read_job_status(const std::filesystem::path& name, const std::string& this_host,
                          std::chrono::milliseconds heartbeat) {
  const JobPaths paths = paths_of_job(name);
  // The lease is read first. In the other order, a job that completes in between would look interrupted.
  const std::optional<LeaseHolder> holder = find_live_holder(paths.lease, this_host, heartbeat);
  JobStatus status;
  if (path_exists(paths.record)) {
    try {
      status.record = parse_record(read_file(paths.record));
    } catch (const InputError& error) {
      throw InputError("the job record {} cannot be read: {}", paths.record.string(), error.what());
    }
    status.state = state_at_rest(*status.record, paths);
  } else if (path_exists(paths.lease)) {
    status.state = JobStatus::State::interrupted;
  } else {
    throw InputError("{} is not the output of a job: there is no {}", name.string(), paths.record.string());
  }
  if (!holder) return status;

  const bool wrote_record = status.record && status.record->latest_run.token == holder->token;
  if (wrote_record && status.record->state != JobRecord::State::unfinished) return status;  // it is exiting
  status.state = wrote_record ? JobStatus::State::running : JobStatus::State::starting;
  status.holder = holder->name;
  return status;
}

}  // namespace infer_dist::frontend
