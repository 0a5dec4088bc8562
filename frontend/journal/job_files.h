#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "frontend/job/job_options.h"
#include "frontend/job/result_sink.h"
#include "frontend/journal/crash_log.h"
#include "frontend/journal/job_paths.h"
#include "frontend/journal/job_record.h"
#include "frontend/journal/journal.h"
#include "frontend/journal/lease.h"
#include "frontend/journal/sample_file.h"

namespace infer_dist {

// A job's output, and the files beside it. They change in an order that lets the job go on after a kill at
// any moment. job_files_opening.cpp decides what to do with the files of an earlier run; job_files.cpp
// writes.
class JobFiles : public ResultSink {
 public:
  // Decides whether the job is new, resumed or complete, or refuses it with an InputError. It takes the
  // lease, and changes no other file. Nothing has been read from `input`, which is left at its first line.
  // `options` must outlive this.
  JobFiles(const JobOptions& options, JobInput& input);

  bool complete() const { return record_.complete(); }
  const JobRecord& record() const { return record_; }
  // Hashes and counts the lines of a new job's files, and leaves the input at its first. This takes long for
  // large ones, and nothing in the constructor's decision depends on it. It must precede `prepare`.
  void scan(JobInput& input);
  // Zero for a pipe.
  int64_t total_requests() const { return total_requests_; }

  // The last refusals, which need the model's hash or the input's first line. It changes no file. Afterwards
  // `record` has the results' stamp and the requests' context, which a resumed job keeps from its first run.
  void prepare(JobInput& input, const ResultHeader& header, int32_t engine_context);
  // Begins writing.
  void start();

  bool has_result(int64_t line) const override { return journal_->recovered(line); }
  void put(ResultLine result) override;
  void maintain() override;
  void finish(const JobInput& input, const std::set<std::string>& ignored_fields) override;
  void stop(const std::set<std::string>& ignored_fields) override;
  const JobCounts& counts() const override { return journal_ ? journal_->counts() : record_.counts; }

  // Of a job that is not complete.
  SampleFile& samples() { return *samples_; }
  CrashLog& crashes() { return crashes_; }

  // See BatchJob::abandon.
  void abandon(const std::function<void()>& end_process);

 private:
  using Clock = std::chrono::steady_clock;

  void take_lease();
  bool has_unfinished_work() const;
  // The record of the job whose results the files hold, if they hold any.
  std::optional<JobRecord> earlier_job();
  void resume_from(const JobRecord& earlier, JobInput& input);
  // Waits for the model's hash.
  bool has_model_of(const JobRecord& earlier) const;
  void check_reproducible(const std::string& before, bool goes_on) const;
  // Of a complete job. Refuses an output that has been changed in any other way.
  bool output_is_cut_short(const JobRecord& earlier) const;
  // Reads `input` to its end. True if it begins with the lines that have these hashes.
  bool hash_input(JobInput& input, const InputHashes& earlier);
  void recover_results(const JobRecord& earlier, JobInput& input, bool extends_input);
  [[noreturn]] void refuse(std::string_view reason) const;

  // Once the model's hash has come, puts it in the record and writes the results that have waited for it.
  // False if it has not come within `patience`.
  bool record_model(std::chrono::milliseconds timeout);
  void remove_side_files();
  // From any thread.
  void write_record(const JobRecord& record);

  const JobOptions& options_;
  JobPaths paths_;

  std::optional<Lease> lease_;  // a complete job needs none
  std::optional<Journal> journal_;
  std::optional<SampleFile> samples_;
  CrashLog crashes_;
  JobRecord record_;
  std::optional<JobRecord> resumed_;  // the record of the job that this run carries on
  bool drops_errors_ = false;
  bool rewrites_journal_ = false;
  bool keeps_crashes_ = false;
  int64_t context_used_ = 0;  // by the results of earlier runs
  int64_t total_requests_ = 0;

  std::vector<ResultLine> waiting_;  // for the model's hash
  int64_t waiting_bytes_ = 0;

  std::recursive_mutex record_mutex_;
  // What a stop would mark as stopped. Absent while the record on disk has to stay as it is.
  std::optional<JobRecord> stored_;

  Clock::time_point last_sync_ = Clock::now();
  std::future<void> sync_;  // last, so that its thread ends before the journal is closed
};

}  // namespace infer_dist
