#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>

#include "frontend/job_options.h"
#include "frontend/job_record.h"
#include "frontend/journal.h"
#include "frontend/line_reader.h"
#include "frontend/result_sink.h"

namespace infer_dist {

// A job's output, journal and record. They change in an order that lets the job go on after a kill at any
// moment.
class JobFiles : public ResultSink {
 public:
  // Decides whether the job is new, resumed or complete, or refuses it with an InputError. It changes none
  // of the files. Nothing has been read from `input`, which is left at its first line.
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
  void put(ResultLine result) override { journal_->append(result); }
  void maintain() override;
  void finish(const InputDigest& input) override;
  void stop() override;
  const JobCounts& counts() const override { return journal_ ? journal_->counts() : record_.counts; }

  // See BatchJob::abandon.
  void abandon(const std::function<void()>& end_process);

 private:
  using Clock = std::chrono::steady_clock;

  void check_paths(const std::filesystem::path& given, const LineReader& input) const;
  // The record of the job whose results the files hold, if they hold any.
  std::optional<JobRecord> earlier_job() const;
  void take_over(const JobRecord& earlier, LineReader& input);
  // Reads `input` to its end.
  void measure(LineReader& input);
  // A new file beside the output that has no name, so that it never stays behind.
  File scratch_file() const;
  // From any thread.
  void store(const JobRecord& record);
  // The record's text; empty when there is no such file.
  std::string stored_record() const;
  [[noreturn]] void refuse(std::string_view reason) const;

  std::filesystem::path output_path_;
  std::filesystem::path journal_path_;
  std::filesystem::path sorted_path_;  // the output while it is being written
  std::filesystem::path record_path_;

  std::optional<Journal> journal_;
  std::string record_at_open_;
  JobRecord record_;
  bool resumed_ = false;
  int64_t total_requests_ = 0;

  std::recursive_mutex store_mutex_;
  // What a stop would mark as stopped. Absent while the files are still those of a job to be replaced.
  std::optional<JobRecord> stored_;

  Clock::time_point last_sync_ = Clock::now();
  std::future<void> sync_;  // last, so that its thread ends before the journal is closed
};

}  // namespace infer_dist
