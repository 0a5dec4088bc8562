#include "launcher/job_stopper.h"

#include <cstdlib>

#include "launcher/commands.h"
#include "launcher/log.h"
#include "launcher/stop_signals.h"

namespace infer_dist {
namespace {

// mpirun leaves a second between its SIGTERM and its SIGKILL.
constexpr std::chrono::milliseconds stop_poll_interval{20};
constexpr std::chrono::seconds stop_patience{5};

}  // namespace

JobStopper::JobStopper(const World& world, std::optional<std::chrono::seconds> time_limit)
    : watchdog_(world.watchdog()),
      acts_(world.ranks().rank() == 0),
      time_limit_(time_limit),
      worker_(std::async(std::launch::async,
                         [this, dismissed = dismissal_.get_future()] { watch(dismissed); })) {}

void JobStopper::watch(const std::future<void>& dismissed) const {
  std::optional<std::string> cause;
  while (!(cause = poll_stop(watchdog_, time_limit_))) {
    if (dismissed.wait_for(stop_poll_interval) == std::future_status::ready) return;
  }
  if (!acts_) return;
  const auto end_process = [this] {
    watchdog_.announce_leaving();
    std::_Exit(exit_code::stopped);
  };
  say("stopping because of " + *cause);
  BatchJob* job = job_;
  if (job == nullptr) return end_process();
  if (job->request_stop() && dismissed.wait_for(stop_patience) == std::future_status::ready) return;
  job->abandon(end_process);
}

}  // namespace infer_dist
