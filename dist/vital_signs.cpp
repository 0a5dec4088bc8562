#include "dist/vital_signs.h"

#include <pthread.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "core/base/error.h"

namespace infer_dist {
namespace {

// In one tick, more than threads that merely keep house move or compute.
constexpr int64_t telling_bytes = 1024;
constexpr double telling_cpu_share = 0.1;

Seconds cpu_time(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) throw Error("cannot read a thread's CPU time");
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Zero if the kernel does not count them.
int64_t bytes_moved() {
  std::ifstream counts("/proc/self/io");
  std::string name;
  int64_t read = 0;
  int64_t written = 0;
  counts >> name >> read >> name >> written;
  return read + written;
}

}  // namespace

Seconds AwakeClock::advance() {
  const auto before = std::exchange(last_, std::chrono::steady_clock::now());
  return std::min<Seconds>(last_ - before, 3 * tick_);
}

VitalSigns::VitalSigns(const Activity& activity, std::function<bool()> held_up)
    : activity_(activity), held_up_(std::move(held_up)) {
  if (pthread_getcpuclockid(pthread_self(), &main_clock_) != 0) throw Error("cannot find a thread's clock");
}

VitalSigns::Counters VitalSigns::read_counters() const {
  return {activity_.changes, bytes_moved(), cpu_time(main_clock_),
          cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID)};
}

Pulse VitalSigns::take(Seconds elapsed) {
  const Task task = activity_.task;
  const bool stepping = activity_.stepping;
  const Counters before = std::exchange(last_, read_counters());
  const bool ran = last_.main_thread > before.main_thread;
  const bool computed = ran || last_.process - before.process > telling_cpu_share * elapsed;

  bool progress = last_.changes != before.changes;
  if (task == Task::kernel) progress = progress || computed;
  if (task == Task::own) {
    progress = progress || (computed && !stepping) || last_.bytes - before.bytes >= telling_bytes ||
               activity_.awaits_clients || (held_up_ && held_up_());
  }
  pulse_ = {task, stepping ? 1 : 0, progress ? Seconds() : pulse_.still + elapsed,
            progress || ran ? Seconds() : pulse_.asleep + elapsed};
  return pulse_;
}

}  // namespace infer_dist
