#include "dist/progress_monitor.h"

#include <pthread.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::dist {
namespace {

// The least I/O and CPU use in one tick that count as progress. Housekeeping threads stay below both.
constexpr int64_t progress_bytes = 1024;
constexpr double progress_cpu_share = 0.1;

Seconds seconds_in(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Seconds cpu_time(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) throw Error("cannot read a thread's CPU time");
  return seconds_in(time);
}

clockid_t clock_of_this_thread() {
  clockid_t clock{};
  if (pthread_getcpuclockid(pthread_self(), &clock) != 0) throw Error("cannot find a thread's clock");
  return clock;
}

Seconds watched_thread_time(const Activity& activity, clockid_t main_clock) {
  const clockid_t stand_in = activity.stand_in_clock;
  timespec time{};
  // The call fails if the stand-in has just exited. The main thread is then the watched one again.
  if (stand_in == Activity::no_stand_in || clock_gettime(stand_in, &time) != 0) return cpu_time(main_clock);
  return seconds_in(time);
}

// The bytes that the process has read and written. Zero if the operating system does not count them.
int64_t bytes_moved() {
  std::ifstream counts("/proc/self/io");
  std::string name;
  int64_t read = 0;
  int64_t written = 0;
  counts >> name >> read >> name >> written;
  return read + written;
}

}  // namespace

WatchedThreadScope::WatchedThreadScope(Activity* activity) : activity_(activity) {
  if (activity_ != nullptr) activity_->stand_in_clock = clock_of_this_thread();
}

Seconds AwakeClock::advance() {
  const auto before = std::exchange(last_, std::chrono::steady_clock::now());
  return std::min<Seconds>(last_ - before, 3 * tick_);
}

ProgressMonitor::ProgressMonitor(const Activity& activity, std::function<bool()> blocked_on_pipe)
    : activity_(activity),
      blocked_on_pipe_(std::move(blocked_on_pipe)),
      main_clock_(clock_of_this_thread()) {}

ProgressMonitor::Counters ProgressMonitor::read_counters() const {
  return {activity_.changes, bytes_moved(), watched_thread_time(activity_, main_clock_),
          cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID)};
}

Heartbeat ProgressMonitor::sample(Seconds elapsed) {
  const ActivityKind kind = activity_.kind;
  const bool stepping = activity_.stepping;
  const Counters before = std::exchange(last_, read_counters());
  const bool ran = last_.main_thread > before.main_thread;
  const bool computed = ran || last_.process - before.process > progress_cpu_share * elapsed;

  bool progress = last_.changes != before.changes;
  if (kind == ActivityKind::kernel) progress = progress || computed;
  if (kind == ActivityKind::unmarked) {
    progress = progress || (computed && !stepping) || last_.bytes - before.bytes >= progress_bytes ||
               activity_.awaits_clients || (blocked_on_pipe_ && blocked_on_pipe_());
  }
  heartbeat_ = {kind, stepping ? 1 : 0, progress ? Seconds() : heartbeat_.since_progress + elapsed,
                progress || ran ? Seconds() : heartbeat_.since_running + elapsed};
  return heartbeat_;
}

}  // namespace infer_dist::dist
