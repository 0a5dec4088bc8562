#pragma once

#include <chrono>
#include <ctime>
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

namespace infer_dist::frontend {

// The ResultSink of a job with -o. It owns the output and its side files: journal, record, samples, crash log
// and lease. It changes them in an order that lets the job resume after a kill at any moment; see
// docs/journal.md.
//
// The calls come in this order: the constructor, `scan`, `prepare`, `start`, then `put` and `maintain`, and
// at last `finish` or `stop`. job_files_resume.cpp has those before `start`, and job_files.cpp the rest.
class JobFiles : public ResultSink {
 public:
  // Decides whether the job is new, resumed or complete, or rejects it with an InputError. It takes the
  // lease, but changes no results. `input` must be unread, and is left at its first line unless the job is
  // complete. `options` must outlive this object.
  JobFiles(const JobOptions& options, JobInput& input);

  bool complete() const { return record_.complete(); }
  const JobRecord& record() const { return record_; }
  // Hashes and counts the lines of a new job's input files, and rewinds them. It is separate from the
  // constructor so that it can run while the model loads.
  void scan(JobInput& input);
  // Zero if it is unknown, as for a new job that reads a pipe.
  int64_t total_requests() const { return total_requests_; }

  // Makes the last checks, which need the model's hash or the input's first line, and changes no file.
  // Afterwards `record()` has the result header and the context length to use, which a resumed job takes from
  // its earlier runs.
  void prepare(JobInput& input, const ResultHeader& header, int32_t engine_context);
  // Makes the first changes on disk: sets up the journal, removes an old output, and writes the record.
  void start();

  bool has_result(int64_t line) const override { return journal_->recovered(line); }
  void put(ResultLine result) override;
  void maintain() override;
  void finish(const JobInput& input, const std::set<std::string>& ignored_fields) override;
  void stop(const std::set<std::string>& ignored_fields) override;
  const JobCounts& counts() const override { return journal_ ? journal_->counts() : record_.counts; }

  // Only available if the job is not complete.
  SampleFile& samples() { return *samples_; }
  CrashLog& crashes() { return crashes_; }

  // See BatchJob::abandon.
  void abandon(const std::function<void()>& end_process);

 private:
  using Clock = std::chrono::steady_clock;

  void take_lease();
  bool has_unfinished_work() const;
  // Returns the record on disk if it has any results or samples to protect, and else nullopt.
  std::optional<JobRecord> earlier_job();
  void resume_from(const JobRecord& earlier, JobInput& input);
  // Whether the earlier job ran the same model. Blocks until this model's hash is known.
  bool has_model_of(const JobRecord& earlier) const;
  void check_reproducible(const std::string& before, bool goes_on) const;
  // Verifies a complete job's output. Returns true if it has lost lines, and throws if it was changed in any
  // other way.
  bool output_is_cut_short(const JobRecord& earlier) const;
  // Whether a complete job's table has to be written again, because it is gone or an input file has changed.
  // Throws if the table itself has been changed.
  bool table_is_stale(const JobRecord& earlier, const JobInput& input) const;
  // Reads `input` to its end, and records its hash and length. Returns true if it begins with the `earlier`
  // input.
  bool hash_input(JobInput& input, const InputHashes& earlier);
  void recover_results(const JobRecord& earlier, JobInput& input, bool extends_input);
  [[noreturn]] void refuse(std::string_view reason) const;

  // Waits up to `timeout` for the model's hash, and returns whether it is known. The first call that finds
  // the hash writes it to the record, and appends the waiting results to the journal.
  bool record_model(std::chrono::milliseconds timeout);
  void write_table(const Table& table);
  void remove_side_files();
  // Replaces the record on disk. After `start` it adds this run's progress. Thread-safe.
  void write_record(JobRecord record);

  const JobOptions& options_;
  JobPaths paths_;

  std::optional<Lease> lease_;  // not taken for a job that is already complete
  std::optional<Journal> journal_;
  std::optional<SampleFile> samples_;
  CrashLog crashes_;
  JobRecord record_;
  std::optional<JobRecord> resumed_;  // the earlier record, if this run resumes a job
  bool drops_errors_ = false;
  std::optional<LengthRetry> length_retry_;  // set by --retry length
  bool rewrites_journal_ = false;
  bool keeps_crashes_ = false;
  int64_t context_used_ = 0;  // the largest ResultSummary::context_used among the kept results
  int64_t total_requests_ = 0;

  std::vector<ResultLine> waiting_;  // results held in memory until the model's hash is known
  int64_t waiting_bytes_ = 0;

  std::recursive_mutex record_mutex_;
  // The record that `abandon` would mark as stopped and write. Unset while the record on disk must not be
  // touched.
  std::optional<JobRecord> stored_;

  // When `start` was called, and the counts of the results that were kept then. Guarded by `record_mutex_`.
  struct RunStart {
    JobCounts counts;
    Clock::time_point time = Clock::now();
    int64_t date = std::time(nullptr);
  };
  std::optional<RunStart> run_start_;

  Clock::time_point last_sync_ = Clock::now();
  std::future<void> sync_;  // declared last, so that its thread is joined before the journal closes
};

}  // namespace infer_dist::frontend
