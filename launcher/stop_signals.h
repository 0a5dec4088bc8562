#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "dist/watchdog.h"

// SIGUSR1, SIGTERM and SIGINT. What a signal does is a property of the process, so these have no object.

namespace infer_dist {

// The first act of the process. From here on those signals are only noted.
void catch_stop_signals();
// For a command that has nothing to save: they end the process again, at once if one has come.
void release_stop_signals();

// The watchdog's reasons to stop are signals' numbers, and these.
namespace stop_reason {
constexpr int32_t time_limit = -1;
constexpr int32_t crash = -2;
}  // namespace stop_reason

// Passes each signal to this rank on to the watchdog, as it does the end of the time limit. Returns the first
// request that the watchdog knows of.
std::optional<StopRequest> poll_stop(Watchdog& watchdog, std::optional<std::chrono::seconds> time_limit);
// "SIGTERM to rank 3" or "the time limit"
std::string describe(const StopRequest& request);

}  // namespace infer_dist
