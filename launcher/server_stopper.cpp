#include "launcher/server_stopper.h"

#include <cstdlib>

#include "core/base/format.h"
#include "launcher/commands.h"
#include "launcher/stop_signals.h"
#include "runtime/log.h"

namespace infer_dist::launcher {
namespace {

constexpr std::chrono::milliseconds server_poll_interval{20};
// mpirun and srun deliver one signal to every rank, sometimes twice. So all signals within this time of the
// first count as that one.
constexpr dist::Seconds signal_echo_time{2};
// How long to wait for error responses to reach the clients whose requests are cut off.
constexpr dist::Seconds farewell_time{1};

// Waits while the server drains. Returns why the drain must be cut short, or nothing if it has finished.
std::optional<std::string> watch_drain(dist::Watchdog& watchdog, std::chrono::seconds drain_time,
                                       const std::stop_token& drained) {
  dist::AwakeClock clock(server_poll_interval * 10);
  int64_t first_signals = watchdog.stop_request_count();
  for (dist::Seconds waited{}; !drained.stop_requested(); waited += clock.advance()) {
    poll_stop(watchdog, {});
    if (waited < signal_echo_time) first_signals = watchdog.stop_request_count();
    if (watchdog.stop_request_count() > first_signals) return "of a second signal";
    if (waited >= drain_time) return fmt::format("{} s have passed", drain_time.count());
    std::this_thread::sleep_for(server_poll_interval);
  }
  return std::nullopt;
}

// Exits from the stopper's own thread, because the engine's thread may be in a long step.
[[noreturn]] void cut_off_and_exit(dist::Watchdog& watchdog, frontend::CompletionService& service) {
  service.cut_off();
  for (dist::Seconds waited{}; service.open_requests() > 0 && waited < farewell_time;
       waited += server_poll_interval)
    std::this_thread::sleep_for(server_poll_interval);
  watchdog.announce_leaving();
  std::_Exit(exit_code::stopped);
}

}  // namespace

std::jthread start_server_stopper(dist::Watchdog& watchdog, frontend::CompletionService* service,
                                  std::chrono::seconds drain_time) {
  return std::jthread([&watchdog, service, drain_time](const std::stop_token& dismissed) {
    std::optional<dist::StopRequest> request;
    while (!(request = poll_stop(watchdog, {})) || service == nullptr) {
      if (dismissed.stop_requested()) return;
      std::this_thread::sleep_for(server_poll_interval);
    }
    service->stop();
    runtime::say(fmt::format("stopping because of {}, after {}; they have {} s, or until a second signal",
                             describe(*request), runtime::count_of(service->open_requests(), "open request"),
                             drain_time.count()));
    if (const std::optional<std::string> cause = watch_drain(watchdog, drain_time, dismissed)) {
      runtime::say(fmt::format("cutting off {}, because {}",
                               runtime::count_of(service->open_requests(), "open request"), *cause));
      cut_off_and_exit(watchdog, *service);
    }
  });
}

}  // namespace infer_dist::launcher
