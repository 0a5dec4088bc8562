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

// Passes this rank's signal, or the end of its time, to the watchdog. Returns the first request to stop that
// the watchdog knows of, such as "SIGTERM to rank 3" or "the time limit".
std::optional<std::string> poll_stop(Watchdog& watchdog, std::optional<std::chrono::seconds> time_limit);

}  // namespace infer_dist
