#pragma once

#include <chrono>
#include <ctime>
#include <functional>

#include "dist/activity.h"

namespace infer_dist {

using Seconds = std::chrono::duration<double>;

// How a rank's main thread is. It travels between ranks as bytes.
struct Heartbeat {
  ActivityKind kind = ActivityKind::unmarked;
  int32_t stepping = 0;
  Seconds since_progress{};  // since its last progress
  Seconds since_running{};   // since it last ran at all; MPI and CUDA poll while they wait
};

// Time for a thread that looks once a tick. While the process is suspended, it all but stands since_progress.
class AwakeClock {
 public:
  explicit AwakeClock(Seconds tick) : tick_(tick) {}

  // Since the last call.
  Seconds advance();

 private:
  Seconds tick_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

// Tells a rank that is slow from one that has stalled. Between marked calls it goes by what the kernel counts
// for the process, so that no loop of loading, hashing or downloading has to report.
class ProgressMonitor {
 public:
  // Made on the main thread. `blocked_on_pipe` says whether the rank may be waiting for one of the user's
  // pipes.
  ProgressMonitor(const Activity& activity, std::function<bool()> blocked_on_pipe);

  // Always on the same other thread.
  Heartbeat sample(Seconds elapsed);

 private:
  struct Counters {
    uint64_t changes = 0;
    int64_t bytes = 0;  // read and written
    Seconds main_thread{};
    Seconds process{};  // less the watching thread
  };
  Counters read_counters() const;

  const Activity& activity_;
  std::function<bool()> blocked_on_pipe_;
  clockid_t main_clock_{};
  Counters last_;
  Heartbeat heartbeat_;
};

}  // namespace infer_dist
