#pragma once

#include <chrono>
#include <ctime>
#include <functional>

#include "dist/activity.h"

namespace infer_dist::dist {

using Seconds = std::chrono::duration<double>;

// The state of a rank's main thread. It is sent to rank 0 as raw bytes.
struct Heartbeat {
  ActivityKind kind = ActivityKind::unmarked;
  int32_t stepping = 0;  // Activity::stepping
  Seconds since_progress{};
  // The time since the thread last used CPU time or made progress. A healthy wait in MPI or CUDA spins, so
  // this grows in a wait only if the thread sleeps.
  Seconds since_running{};
};

// A clock for a thread that wakes once per tick. It counts at most three ticks between two calls, so a job
// that is suspended as a whole does not time out when it resumes.
class AwakeClock {
 public:
  explicit AwakeClock(Seconds tick) : tick_(tick) {}

  // The time since the last call.
  Seconds advance();

 private:
  Seconds tick_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

// For its lifetime, the watchdog watches the calling thread in place of the main thread, which must meanwhile
// enter no ActivityScope. `activity` may be null.
class WatchedThreadScope {
 public:
  explicit WatchedThreadScope(Activity* activity);
  WatchedThreadScope(const WatchedThreadScope&) = delete;
  WatchedThreadScope& operator=(const WatchedThreadScope&) = delete;
  ~WatchedThreadScope() {
    if (activity_ != nullptr) activity_->stand_in_clock = Activity::no_stand_in;
  }

 private:
  Activity* activity_;
};

// Tells a slow rank from a stalled one. Entering or leaving an ActivityScope is always progress. What else
// counts depends on where the main thread is:
//
// - In a call that waits for other ranks or for the GPU: nothing.
// - In a CPU kernel: CPU time.
// - Anywhere else: I/O, waiting for a pipe or for clients, and CPU time unless the engine is running steps.
//
// CPU time and I/O come from the operating system's counters, so the loops that load, hash or download do not
// have to report anything.
class ProgressMonitor {
 public:
  // Construct it on the main thread. `blocked_on_pipe` says whether the rank may be waiting for the user's
  // input or output pipe.
  ProgressMonitor(const Activity& activity, std::function<bool()> blocked_on_pipe);

  // Call it from the watchdog's thread only. `elapsed` is the time since the last call.
  Heartbeat sample(Seconds elapsed);

 private:
  struct Counters {
    uint64_t changes = 0;
    int64_t bytes = 0;      // read and written
    Seconds main_thread{};  // CPU time
    Seconds process{};      // CPU time of all threads but the watchdog's
  };
  Counters read_counters() const;

  const Activity& activity_;
  std::function<bool()> blocked_on_pipe_;
  clockid_t main_clock_{};
  Counters last_;
  Heartbeat heartbeat_;
};

}  // namespace infer_dist::dist
