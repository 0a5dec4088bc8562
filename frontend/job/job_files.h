#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>

#include "frontend/io/line_reader.h"
#include "frontend/job/crash_log.h"
#include "frontend/job/job_options.h"
#include "frontend/job/job_record.h"
#include "frontend/job/journal.h"
#include "frontend/job/lease.h"
#include "frontend/job/result_sink.h"
#include "frontend/job/sample_file.h"

namespace infer_dist {

// A job's output, and the files beside it. They change in an order that lets the job go on after a kill at
// any moment.
class JobFiles : public ResultSink {
 public:
  // Decides whether the job is new, resumed or complete, or refuses it with an InputError. It takes the
  // lease, and changes no other file. Nothing has been read from `input`, which is left at its first line.
  JobFiles(const JobOptions& options, LineReader& input);

  bool complete() const { return record_.complete(); }
  // Hashes and counts the lines of a new job's file, and leaves it at its first. This takes long for a large
  // one, and nothing in the constructor's decision depends on it. It must precede `start`.
  void scan(LineReader& input);
  // Zero for a pipe.
  int64_t total_requests() const { return total_requests_; }

  // Begins writing. Returns the stamp for the results: that of the job's first start.
  ResultStamp start(const ResultStamp& stamp);

  bool has_result(int64_t line) const override { return journal_->recovered(line); }
  void put(ResultLine result) override;
  void maintain() override;
  void finish(const InputDigest& input) override;
  void stop() override;
  const JobCounts& counts() const override { return journal_ ? journal_->counts() : record_.counts; }

  // Of a job that is not complete.
  SampleFile& samples() { return *samples_; }
  CrashLog& crashes() { return crashes_; }

  // See BatchJob::abandon.
  void abandon(const std::function<void()>& end_process);

 private:
  using Clock = std::chrono::steady_clock;

  void check_paths(const std::filesystem::path& given, const LineReader& input) const;
  bool has_unfinished_work() const;
  // The record of the job whose results the files hold, if they hold any.
  std::optional<JobRecord> earlier_job();
  void take_over(const JobRecord& earlier, LineReader& input, bool retry_failed);
  void remove_side_files();
  // Reads `input` to its end.
  void check_reproducible(const std::string& before, bool goes_on) const;
  void measure(LineReader& input);
  // A new file beside the output that has no name, so that it never stays behind.
  File scratch_file() const;
  // From any thread.
  void store(const JobRecord& record);
  [[noreturn]] void refuse(std::string_view reason) const;

  std::filesystem::path output_path_;
  std::filesystem::path journal_path_;
  std::filesystem::path sorted_path_;  // the output while it is being written
  std::filesystem::path record_path_;
  std::filesystem::path samples_path_;
  std::filesystem::path lease_path_;
  bool requeued_;

  std::optional<Lease> lease_;  // a complete job needs none
  std::optional<Journal> journal_;
  std::optional<SampleFile> samples_;
  CrashLog crashes_;
  JobRecord record_;
  bool resumed_ = false;
  bool drops_errors_ = false;
  bool keeps_crashes_ = false;
  int64_t total_requests_ = 0;

  std::recursive_mutex store_mutex_;
  // What a stop would mark as stopped. Absent while the files are still those of a job to be replaced.
  std::optional<JobRecord> stored_;

  Clock::time_point last_sync_ = Clock::now();
  std::future<void> sync_;  // last, so that its thread ends before the journal is closed
};

}  // namespace infer_dist
