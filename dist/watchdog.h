#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "dist/failure_detector.h"
#include "dist/heartbeat_channel.h"

namespace infer_dist::dist {

struct StopRequest {
  int32_t rank = 0;    // the rank that asked
  int32_t reason = 0;  // chosen by the caller, such as a signal's number
};

// Ends the job, with exit code 1 and within a deadline, when any rank dies, is stopped, is cut off or stalls.
//
// Each rank has a thread that exchanges heartbeats with rank 0, every 250 ms or 40 times per deadline if that
// is more often. Rank 0 checks every rank, and the others check themselves and rank 0's silence. The thread
// has its own TCP connection and leaves through _Exit, so it depends neither on the main thread nor on
// MPI_Abort or ncclCommAbort. It does not count steps, so it works the same in every layout.
class Watchdog {
 public:
  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  // On rank 0, waits for the other ranks to exit.
  ~Watchdog();

  // All ranks must call this, on their main threads. A job of one rank watches itself. ProgressMonitor
  // explains `blocked_on_pipe`.
  void start(Communicator& world, Seconds deadline, std::function<bool()> blocked_on_pipe);

  // Replaces the deadline. The period of the heartbeats stays as it is.
  void set_deadline(Seconds deadline);

  Activity& activity() { return activity_; }

  // Asks the job to stop cleanly. Any rank and thread may call it at any time, even in a signal handler.
  // `reason` must not be zero. The request travels with the heartbeats, and reaches rank 0 within a second.
  void request_stop(int32_t reason);
  // This rank's first request, or on rank 0 the first from any rank. It costs one atomic load.
  std::optional<StopRequest> stop_request() const;
  // How often this rank has called `request_stop`. On rank 0, the sum over all ranks.
  int64_t stop_request_count() const { return stop_request_count_; }

  // Prints `message` as an error, and ends every rank. It first waits briefly for the watchdog's thread: if
  // another rank has just died, that death is the likely cause, and is printed instead of `message`.
  [[noreturn]] void fail(const std::string& message);

  // Tells the other ranks that this rank is about to exit on purpose, so that they do not report it as dead.
  // Call it before the last collective. If rank 0 exits without joining that collective, it has stopped the
  // job early, and the other ranks exit with code 75 (EX_TEMPFAIL).
  void announce_leaving();

 private:
  struct Message;

  void watch(ProgressMonitor monitor, Seconds tick);
  void note_stop(StopRequest request);
  // The caller of these three must hold the mutex.
  void receive_all(Seconds elapsed);
  void send_to_all(bool failed);
  [[noreturn]] void end_job(const std::string& message);

  Activity activity_;
  std::atomic<uint64_t> stop_ = 0;  // a StopRequest's bits
  std::atomic<int64_t> stop_request_count_ = 0;
  std::atomic<int32_t> rank_ = 0;

  std::mutex mutex_;
  std::vector<HeartbeatChannel> channels_;
  std::vector<RankHealth> health_;  // this rank first, then the other end of each channel
  Seconds deadline_{};
  // True on rank 0, and on the lowest other rank of each host, so that the loss of rank 0 is printed only
  // once per host. Also true on a rank that has no channel.
  bool prints_faults_ = true;
  bool sees_whole_job_ = false;
  std::atomic<bool> closing_ = false;
  Descriptor wake_;  // an eventfd that interrupts the thread's sleep
  std::thread thread_;
};

// A timer that ends the process with the error `message` within `time`, unless the Countdown is destroyed
// first. It catches a hang in MPI's start-up, when the watchdogs are not yet connected.
class Countdown {
 public:
  Countdown(Seconds time, std::string message);

 private:
  std::jthread thread_;
};

}  // namespace infer_dist::dist
