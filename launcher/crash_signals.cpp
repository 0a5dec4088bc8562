#include "launcher/crash_signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::launcher {
namespace {

constexpr std::array crash_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// These are global because a signal handler can reach nothing else.
std::atomic<const std::function<void()>*> pending_last_act = nullptr;
// The handlers that were installed before ours. Under Open MPI, they print a backtrace.
std::array<struct sigaction, crash_signals.size()> usual_crash_actions;

void restore_crash_actions() {
  for (size_t i = 0; i < crash_signals.size(); ++i)
    sigaction(crash_signals[i], &usual_crash_actions[i], nullptr);
}

void on_crash_signal(int number, siginfo_t* origin, void* /*context*/) {
  // A positive code means a hardware fault. `abort` sends its signal from this very process.
  if (origin->si_code > 0 || origin->si_pid == getpid()) {
    if (const std::function<void()>* act = pending_last_act.exchange(nullptr)) {
      (*act)();
    } else {
      // A CPU kernel's threads tend to fault together. Give the first one time to finish `last_act`.
      sleep(2);
    }
  }
  restore_crash_actions();
  // A hardware fault recurs when the handler returns, with its address intact. Others must be raised again.
  if (origin->si_code <= 0) static_cast<void>(std::raise(number));
}

}  // namespace

CrashSignals::CrashSignals(std::function<void()> last_act) : last_act_(std::move(last_act)) {
  pending_last_act = &last_act_;
  struct sigaction action{};
  action.sa_sigaction = on_crash_signal;
  action.sa_flags = SA_SIGINFO;
  for (size_t i = 0; i < crash_signals.size(); ++i) {
    if (sigaction(crash_signals[i], &action, &usual_crash_actions[i]) != 0)
      throw Error("cannot handle signal {}", crash_signals[i]);
  }
}

CrashSignals::~CrashSignals() {
  restore_crash_actions();
  pending_last_act = nullptr;
}

}  // namespace infer_dist::launcher
