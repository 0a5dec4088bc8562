#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "engine/generator.h"
#include "frontend/job/job_counts.h"
#include "frontend/job/job_options.h"
#include "frontend/protocol/context.h"

// The entry point for batch jobs, which answer files of requests and can be stopped and resumed. docs/jobs.md
// describes their behaviour.

namespace infer_dist::frontend {

// The `created` time of results, in seconds since 1970: SOURCE_DATE_EPOCH if set, else a fixed date with
// --reproducible, else now.
int64_t creation_time(bool reproducible);

// Turns files of request lines into a file or stream of result lines.
class BatchJob {
 public:
  // Opens the job before the model is loaded. If an input or the output is unusable, it throws InputError and
  // changes no file. A new job's input is then hashed on a background thread, which `run` waits for.
  explicit BatchJob(JobOptions options);
  ~BatchJob();

  // The final counts, if the job is complete. If an earlier run completed it, the constructor has logged
  // that, and `run` need not be called.
  const std::optional<JobCounts>& finished() const;
  // False if the results go to JobOptions::stream.
  bool writes_files() const;

  // Returns once the whole output is on disk, or the job has been stopped. The counts include the results of
  // earlier runs. `cpus` is the number of CPUs that the process may use.
  JobCounts run(const ModelContext& context, engine::Generator& generator, int cpus = 1);

  // Thread-safe. Asks `run` to save its work and return after the current step. Returns false if generation
  // has not begun.
  bool request_stop();
  // Thread-safe. For a job that does not stop in time: marks its record as stopped and calls `end_process`,
  // which must not return. Does neither if the job is complete.
  void abandon(const std::function<void()>& end_process);
  // Records an engine crash that `run` will not see as an exception, such as a segfault. Safe on any thread
  // and in a signal handler.
  void note_crash();

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::atomic<bool> generating_ = false;
  std::atomic<bool> stop_ = false;
};

}  // namespace infer_dist::frontend
