#pragma once

#include <optional>
#include <span>
#include <string>

#include "dist/progress_monitor.h"

namespace infer_dist {

// What one rank's watchdog knows of a rank.
struct RankHealth {
  int rank = 0;
  std::string host;
  Heartbeat heartbeat;
  Seconds silent{};  // since its last message
  int64_t stop_request_count = 0;
  bool dead = false;
  bool leaving = false;  // it has announced its end
  bool done = false;     // and has ended
};

// Why the job must end, naming the rank at fault, if anything has lasted for `limit`. The first of `ranks` is
// the one that judges. `whole_job` says that they are all the job's ranks.
std::optional<std::string> find_fault(std::span<const RankHealth> ranks, Seconds limit, bool whole_job);

}  // namespace infer_dist
