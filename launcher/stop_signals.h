#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "dist/watchdog.h"

// Handles SIGUSR1, SIGTERM and SIGINT, which ask a job or a server to stop. Signal handlers belong to the
// whole process, so these are free functions.

namespace infer_dist::launcher {

// From now on these signals are only recorded, for `poll_stop`. The program calls this before anything else.
void catch_stop_signals();
// For a command that has nothing to save: the signals kill the process again, at once if one was recorded.
void release_stop_signals();

// A StopRequest's reason is a signal's number, or one of these.
namespace stop_reason {
constexpr int32_t time_limit = -1;
constexpr int32_t crash = -2;
}  // namespace stop_reason

// Tells the watchdog if this rank has got a signal, or if the process is older than `time_limit`. Returns the
// first stop request that the watchdog knows of, which on rank 0 may come from any rank.
std::optional<dist::StopRequest> poll_stop(dist::Watchdog& watchdog,
                                           std::optional<std::chrono::seconds> time_limit);
// Such as "SIGTERM to rank 3" or "the time limit".
std::string describe(const dist::StopRequest& request);

}  // namespace infer_dist::launcher
