#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "dist/failure_detector.h"
#include "dist/heartbeat_channel.h"

namespace infer_dist {

struct StopRequest {
  int32_t rank = 0;    // that asked
  int32_t reason = 0;  // as it was given, such as a signal's number
};

// Ends this process with exit code 1, within a deadline, when any rank of the job dies, is stopped or cut
// off, or stalls. A thread on each rank sends its heartbeat to the first rank, which judges all, and is
// judged by them. It needs nothing of MPI, NCCL or the main thread, not even to exit.
class Watchdog {
 public:
  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // On the first rank, waits for the others to end.
  ~Watchdog();

  // All ranks call this together, on their main threads. A single rank watches itself.
  // For `blocked_on_pipe`, see ProgressMonitor.
  void start(Communicator& world, Seconds deadline, std::function<bool()> blocked_on_pipe);

  Activity& activity() { return activity_; }

  // On any rank and thread, at any time, and safe in a signal handler. `reason` is not zero. The first rank
  // learns of it within a second. Only the first request counts.
  void request_stop(int32_t reason);
  // This rank's own request; on the first rank, that of any rank. As cheap as reading a variable.
  std::optional<StopRequest> stop_request() const;
  // Calls of `request_stop` so far: this rank's own, and on the first rank those of all ranks.
  int64_t stop_request_count() const { return stop_request_count_; }

  // Says `message` as an error, and ends every rank. If this rank's failure only follows from the death of
  // another, that is said instead.
  [[noreturn]] void fail(const std::string& message);

  // From here on, this rank's end is no fault. Call it before the ranks' last meeting. If the first rank
  // ends without that meeting, it has stopped the job early, and the others exit with code 75.
  void announce_leaving();

 private:
  struct Message;

  void watch(ProgressMonitor monitor);
  void note_stop(StopRequest request);
  // These three need the mutex.
  void receive_all(Seconds elapsed);
  void send_to_all(bool failed);
  [[noreturn]] void end_job(const std::string& message);

  Activity activity_;
  std::atomic<uint64_t> stop_ = 0;  // a StopRequest's bits
  std::atomic<int64_t> stop_request_count_ = 0;
  std::atomic<int32_t> rank_ = 0;

  std::mutex mutex_;
  std::vector<HeartbeatChannel> channels_;
  std::vector<RankHealth> health_;  // this rank's, then that of the rank at the end of each line
  Seconds deadline_{};
  bool prints_faults_ = true;  // of the ranks that lose the first, one on each host says so
  bool sees_whole_job_ = false;
  std::atomic<bool> closing_ = false;
  Descriptor wake_;
  std::thread thread_;
};

// Ends the process with `message` as an error, unless it is destroyed in time. For the start, when the ranks
// cannot reach each other yet.
class Countdown {
 public:
  Countdown(Seconds time, std::string message);

 private:
  std::jthread thread_;
};

}  // namespace infer_dist
