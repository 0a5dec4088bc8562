#include "kernels/cpu/thread_pool.h"

#include <chrono>
#include <system_error>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

// How long an idle thread spins before it sleeps: longer than the gaps between a step's kernels, and far
// shorter than the operating system's time slice.
constexpr std::chrono::microseconds spin_time{200};

// Returns false if `spin_time` ran out before the condition held.
template <typename Condition>
bool spin_until(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  if (threads < 1) throw InputError("the CPU backend needs at least one thread, not {}", threads);
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake(work_posted_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::wake(std::condition_variable& sleepers) {
  // Without the lock, a thread that has tested its condition but is not yet asleep would miss the
  // notification.
  const std::lock_guard lock(mutex_);
  sleepers.notify_all();
}

void ThreadPool::run(const Job& job) {
  if (job.tasks <= 1 || workers_.empty()) {
    for (int64_t task = 0; task < job.tasks; ++task) job.call(job.body, task, 0);
    return;
  }
  job_ = job;
  unfinished_ = job.tasks;
  unclaimed_ = job.tasks;
  if (sleeping_workers_ > 0) wake(work_posted_);
  take_tasks(0);

  const auto finished = [this] { return unfinished_ == 0; };
  if (spin_until(finished)) return;
  std::unique_lock lock(mutex_);
  caller_sleeps_ = true;
  work_done_.wait(lock, finished);
  caller_sleeps_ = false;
}

void ThreadPool::take_tasks(int thread) {
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    job_.call(job_.body, job_.tasks - left, thread);
    if (--unfinished_ == 0 && caller_sleeps_) wake(work_done_);
    left = unclaimed_;
  }
}

void ThreadPool::serve(int thread) {
  const auto needed = [this] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    take_tasks(thread);
    if (spin_until(needed)) continue;
    std::unique_lock lock(mutex_);
    ++sleeping_workers_;
    // The wait has no predicate on purpose. A worker that wakes to find all tasks claimed goes back to
    // spinning instead of sleeping, and so is ready for the next kernel.
    if (!needed()) work_posted_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    --sleeping_workers_;
  }
}

}  // namespace infer_dist::kernels
