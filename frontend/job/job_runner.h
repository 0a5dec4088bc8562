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

namespace infer_dist {

// What a job's results depend on besides its requests and its model, and when it may end.
struct RunSettings {
  ResultHeader header;
  ContextLengths contexts;
  std::chrono::milliseconds signal_delay{0};  // see JobOptions
};

// A batch job's loop: requests from a reader, steps of the generator, results to a writer. Whatever decides
// the contents of a step happens on the caller's thread, so a file always gives the same steps.
class JobRunner {
 public:
  // `log` may be null, and so are `samples` and `crashes` in a job without files. `cpus` is how many the
  // process has.
  JobRunner(const ModelContext& context, Generator& generator, JobInput& input, ResultSink& sink,
            SampleFile* samples, CrashLog* crashes, RunSettings settings, std::FILE* log, int cpus);

  // Runs to the end of the input and finishes the sink, or returns false once `stop` is set.
  // `total_requests` is zero when it is unknown.
  bool run(int64_t total_requests, const std::atomic<bool>& stop);

 private:
  using Clock = std::chrono::steady_clock;

  // Waits for a signal that may be on its way, if a pipe has only just ended. True if the job is to stop.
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
  double tokens_per_second() const { return static_cast<double>(pool_.generated_tokens()) / seconds(); }

  Generator& generator_;
  JobInput& input_;
  RunSettings settings_;
  ResultSink& sink_;
  SampleFile* samples_;
  CrashLog* crashes_;
  Quarantine quarantine_;
  std::FILE* log_;
  Progress progress_;
  // Those of earlier runs included.
  int64_t answered_;
  int64_t failed_;
  Clock::time_point started_ = Clock::now();

  int64_t restored_tokens_ = 0;
  bool canary_has_run_ = false;

  std::optional<ReadRequest> next_;  // read, but not yet admitted
  std::set<int64_t> cut_by_cache_;   // the running lines with ReadRequest::cut_by_cache
  CompletionPool pool_;
  RunningRequests running_;
  RequestReader reader_;
  ResultWriter writer_;
};

}  // namespace infer_dist
