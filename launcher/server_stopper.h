#pragma once

#include <thread>

#include "dist/watchdog.h"
#include "frontend/server/service.h"

namespace infer_dist::launcher {

// A thread on each rank of a server, which passes signals on to the first rank. There, a signal makes the
// service drain. If that takes longer than `drain_time`, or a second signal comes, the open requests get an
// error and the process exits with code 75. `service` is null on the other ranks.
std::jthread start_server_stopper(dist::Watchdog& watchdog, frontend::CompletionService* service,
                                  std::chrono::seconds drain_time = std::chrono::seconds(60));

}  // namespace infer_dist::launcher
