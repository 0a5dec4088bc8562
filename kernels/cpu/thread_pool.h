#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace infer_dist::kernels {

// A parallel-for that runs one kernel's tasks at a time. Threads claim tasks from a counter, and the caller
// waits only for the tasks, not for the threads. So a worker that is asleep or descheduled delays nothing
// unless it has claimed one.
class ThreadPool {
 public:
  // `threads` includes the caller of `run`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(task, thread) for each task, and returns when all are done. `body` must not throw.
  template <typename Body>
  void run(int64_t tasks, const Body& body) {
    run({.tasks = tasks, .body = &body, .call = [](const void* erased, int64_t task, int thread) {
           (*static_cast<const Body*>(erased))(task, thread);
         }});
  }

 private:
  struct Job {
    int64_t tasks = 0;
    const void* body = nullptr;
    void (*call)(const void* body, int64_t task, int thread) = nullptr;
  };

  void run(const Job& job);
  void take_tasks(int thread);
  void serve(int thread);
  void wake(std::condition_variable& sleepers);
  void stop();

  Job job_;  // workers read it only while they hold an unfinished task
  std::atomic<int64_t> unclaimed_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
  std::atomic<int> sleeping_workers_ = 0;
  std::atomic<bool> caller_sleeps_ = false;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable work_done_;
  std::vector<std::thread> workers_;
};

}  // namespace infer_dist::kernels
