#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>

#include "dist/world.h"
#include "frontend/job/batch_job.h"

namespace infer_dist::launcher {

// Stops a job on a signal or at its time limit. A thread on each rank polls for both and sends a stop request
// to rank 0 through the watchdog. There, a job that is generating is asked to save its work and return. If it
// is still loading, or does not return soon, the process exits at once, which cannot corrupt the job's files.
class JobStopper {
 public:
  JobStopper(const dist::World& world, std::optional<std::chrono::seconds> time_limit);
  JobStopper(const JobStopper&) = delete;
  JobStopper& operator=(const JobStopper&) = delete;
  ~JobStopper() { dismissal_.set_value(); }

  // On rank 0, once the job is open. `job` must outlive the stopper.
  void attach(frontend::BatchJob& job) { job_ = &job; }
  // Tells rank 0's job that this rank's engine has failed, so that it records which requests were running.
  // On other ranks, it then sleeps long enough for the message to reach rank 0. It is async-signal-safe.
  void report_crash() const;

 private:
  void watch(const std::future<void>& dismissed) const;

  dist::Watchdog& watchdog_;
  bool is_first_;
  std::optional<std::chrono::seconds> time_limit_;
  std::atomic<frontend::BatchJob*> job_ = nullptr;
  std::promise<void> dismissal_;  // set to end the thread
  std::future<void> worker_;      // last, so that its thread ends first
};

}  // namespace infer_dist::launcher
