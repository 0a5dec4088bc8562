#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <set>
#include <string>

#include "core/base/progress.h"
#include "frontend/completion/completion_pool.h"
#include "frontend/job/request_reader.h"
#include "frontend/job/result_writer.h"
#include "frontend/job/running_requests.h"
#include "frontend/journal/crash_log.h"
#include "frontend/journal/sample_file.h"

// The main loop of a batch job.

namespace infer_dist::frontend {

// The settings of one run that are only known once the engine has started and the job's files have been read.
struct RunSettings {
  ResultHeader header;
  ContextLengths contexts;
  std::chrono::milliseconds signal_delay{0};  // see JobOptions
};

// Feeds requests from a RequestReader to the engine, steps it, and hands finished requests to a ResultWriter.
// Everything that decides a step's batch happens on the caller's thread, so with one replica the same input
// file always gives the same batches.
class JobRunner {
 public:
  // `samples` and `crashes` are null for a job without files, and `log` may be null. `cpus` is the number of
  // CPUs that the process may use.
  JobRunner(const ModelContext& context, engine::Generator& generator, JobInput& input, ResultSink& sink,
            SampleFile* samples, CrashLog* crashes, RunSettings settings, std::FILE* log, int cpus);

  // Runs to the end of the input, finishes the sink and returns true. Returns false if `stop` is set before
  // that. `total_requests` is only for progress, and 0 if unknown.
  bool run(int64_t total_requests, const std::atomic<bool>& stop);

 private:
  using Clock = std::chrono::steady_clock;

  std::string describe_progress(int64_t total_requests) const;
  std::string describe_throughput() const;
  // If an input pipe has only just closed, waits for a stop signal that may follow. Returns true if one came.
  bool signal_follows_pipe(const std::atomic<bool>& stop) const;
  void save_and_stop(const std::string& of_total);
  void feed();
  bool quarantine_holds_back(int64_t line) const;
  void admit(ReadRequest request);
  void run_canary();
  void step();
  void save_samples();
  void answer(int64_t line, Completion completion);
  void log_message(std::string_view message);
  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

  engine::Generator& generator_;
  JobInput& input_;
  RunSettings settings_;
  ResultSink& sink_;
  SampleFile* samples_;
  CrashLog* crashes_;
  Quarantine quarantine_;
  std::FILE* log_;
  Progress progress_;
  // Both counts include the results of earlier runs.
  int64_t answered_;
  int64_t failed_;
  int64_t answered_earlier_ = answered_;
  Clock::time_point started_ = Clock::now();

  int64_t restored_tokens_ = 0;
  bool canary_has_run_ = false;
  bool noted_repeated_samples_ = false;

  std::optional<ReadRequest> next_;  // read, but not yet admitted
  std::set<int64_t> cut_by_cache_;   // running lines for which ReadRequest::cut_by_cache is set
  CompletionPool pool_;
  RunningRequests running_;
  RequestReader reader_;
  ResultWriter writer_;
};

}  // namespace infer_dist::frontend
