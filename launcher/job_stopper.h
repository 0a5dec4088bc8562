#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>

#include "dist/world.h"
#include "frontend/job/batch_job.h"

namespace infer_dist {

// A thread on each rank that looks out for a reason to stop. The first rank's acts on it. A job that is
// generating is asked to save its work and return. One that is still loading, or does not return soon, ends
// with its process, which its files always survive.
class JobStopper {
 public:
  JobStopper(const World& world, std::optional<std::chrono::seconds> time_limit);
  JobStopper(const JobStopper&) = delete;
  JobStopper& operator=(const JobStopper&) = delete;
  ~JobStopper() { dismissal_.set_value(); }

  // `job` must outlive this.
  void attach(BatchJob& job) { job_ = &job; }
  // This rank's engine has failed. Returns when the job has had time to note that. Safe in a signal handler.
  void report_crash() const;

 private:
  void watch(const std::future<void>& dismissed) const;

  Watchdog& watchdog_;
  bool acts_;
  std::optional<std::chrono::seconds> time_limit_;
  std::atomic<BatchJob*> job_ = nullptr;
  std::promise<void> dismissal_;
  std::future<void> worker_;  // last, so that its thread ends first
};

}  // namespace infer_dist
