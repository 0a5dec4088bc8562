#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "engine/generator.h"
#include "frontend/job/job_counts.h"
#include "frontend/job/job_options.h"
#include "frontend/protocol/context.h"

namespace infer_dist {

// SOURCE_DATE_EPOCH, else a fixed date for a reproducible job, else the present; in seconds since 1970.
int64_t creation_time(bool reproducible);

// Turns files of request lines into a file of result lines, as docs/jobs.md describes.
class BatchJob {
 public:
  // Needs no loaded model. Throws InputError for an input or output that cannot be used, and leaves the
  // files as they were. A new job's input is then scanned on another thread, until `run`.
  explicit BatchJob(JobOptions options);
  ~BatchJob();

  // The counts of a complete job. If an earlier run completed it, the log has been told, and `run` is not
  // needed.
  const std::optional<JobCounts>& finished() const;
  // False when the results go to the stream.
  bool writes_files() const;

  // Returns once the output is whole and on disk, or the job has stopped. The counts include the results of
  // earlier runs. `cpus` is how many the process has.
  JobCounts run(const ModelContext& context, Generator& generator, int cpus = 1);

  // From any thread: lets `run` save its work and return after the current step. False before the first.
  bool request_stop();
  // From any thread, for a job that cannot be waited for: marks its record as stopped, and calls
  // `end_process`, which does not return. Does neither to a complete job.
  void abandon(const std::function<void()>& end_process);
  // On any thread, and safe in a signal handler: the engine has failed in a way that `run` will not see.
  void note_crash();

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::atomic<bool> generating_ = false;
  std::atomic<bool> stop_ = false;
};

}  // namespace infer_dist
