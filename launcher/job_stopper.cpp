#include "launcher/job_stopper.h"

#include <cstdlib>
#include <thread>

#include "launcher/commands.h"
#include "launcher/stop_signals.h"
#include "runtime/log.h"

namespace infer_dist::launcher {
namespace {

// The interval is short because mpirun leaves only a second between its SIGTERM and its SIGKILL.
constexpr std::chrono::milliseconds stop_poll_interval{20};
// How long a generating job gets to save its work and return.
constexpr std::chrono::seconds stop_patience{5};
// How long a stop request takes to reach rank 0's stopper: two of the watchdog's ticks, plus a margin.
constexpr std::chrono::milliseconds stop_delivery{800};

}  // namespace

JobStopper::JobStopper(const dist::World& world, std::optional<std::chrono::seconds> time_limit)
    : watchdog_(world.watchdog()),
      is_first_(world.ranks().rank() == 0),
      time_limit_(time_limit),
      worker_(std::async(std::launch::async,
                         [this, dismissed = dismissal_.get_future()] { watch(dismissed); })) {}

void JobStopper::report_crash() const {
  if (frontend::BatchJob* job = job_) job->note_crash();
  if (is_first_) return;
  watchdog_.request_stop(stop_reason::crash);
  std::this_thread::sleep_for(stop_delivery);
}

void JobStopper::watch(const std::future<void>& dismissed) const {
  const auto dismissed_within = [&](auto time) {
    return dismissed.wait_for(time) == std::future_status::ready;
  };
  const auto end_process = [this] {
    watchdog_.announce_leaving();
    std::_Exit(exit_code::stopped);
  };
  std::optional<dist::StopRequest> request;
  while (!(request = poll_stop(watchdog_, time_limit_))) {
    if (dismissed_within(stop_poll_interval)) return;
  }
  if (!is_first_) return;
  // Another rank has crashed. Only record that: the watchdog ends the job when the rank dies.
  if (request->reason == stop_reason::crash) return report_crash();
  runtime::say("stopping because of " + describe(*request));
  frontend::BatchJob* job = job_;
  if (job == nullptr) return end_process();
  if (!job->request_stop() || !dismissed_within(stop_patience)) job->abandon(end_process);
}

}  // namespace infer_dist::launcher
