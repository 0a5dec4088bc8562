#pragma once

#include <optional>
#include <span>
#include <string>

#include "dist/progress_monitor.h"

namespace infer_dist::dist {

// What one rank's watchdog knows of a rank.
struct RankHealth {
  int rank = 0;
  std::string host;
  Heartbeat heartbeat;  // the latest
  Seconds silent{};     // the time since its last message
  int64_t stop_request_count = 0;
  bool dead = false;     // its connection closed without notice
  bool leaving = false;  // it has announced that it will exit
  bool done = false;     // its connection closed after that announcement
};

// Decides whether the job must end: because a rank has died, or has been silent, stalled or deadlocked for
// `limit`. If so, returns the error message, which names the ranks most likely at fault. `ranks` begins with
// the calling rank. `whole_job` says that it lists every rank, which is needed to tell a deadlock from a
// wait.
std::optional<std::string> find_fault(std::span<const RankHealth> ranks, Seconds limit, bool whole_job);

}  // namespace infer_dist::dist
