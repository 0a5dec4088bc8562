#include "launcher/stop_signals.h"

#include <array>
#include <atomic>
#include <csignal>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::launcher {
namespace {

constexpr std::array<std::pair<int, const char*>, 3> stop_signals = {
    {{SIGUSR1, "SIGUSR1"}, {SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}}};

// A signal handler can reach only globals. Blocking the signals and using sigwait would avoid this global,
// but the signal mask would not cover threads that libraries start before `main`.
std::atomic<int> noted_stop_signal = 0;
const std::chrono::steady_clock::time_point process_start = std::chrono::steady_clock::now();

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const auto& [number, name] : stop_signals) {
    if (sigaction(number, &action, nullptr) != 0) throw Error("cannot handle {}", name);
  }
}

}  // namespace

void catch_stop_signals() {
  handle_stop_signals([](int number) { noted_stop_signal = number; });
}

void release_stop_signals() {
  handle_stop_signals(SIG_DFL);
  if (const int number = noted_stop_signal; number != 0 && std::raise(number) != 0)
    throw Error("cannot pass on signal {}", number);
}

std::optional<dist::StopRequest> poll_stop(dist::Watchdog& watchdog,
                                           std::optional<std::chrono::seconds> time_limit) {
  if (const int number = noted_stop_signal.exchange(0); number != 0) watchdog.request_stop(number);
  // Compare in seconds, since a limit of centuries would overflow in the clock's nanoseconds.
  const auto age = std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - process_start);
  if (time_limit && age >= *time_limit) watchdog.request_stop(stop_reason::time_limit);
  return watchdog.stop_request();
}

std::string describe(const dist::StopRequest& request) {
  for (const auto& [number, name] : stop_signals) {
    if (request.reason == number) return fmt::format("{} to rank {}", name, request.rank);
  }
  return "the time limit";
}

}  // namespace infer_dist::launcher
