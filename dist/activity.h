#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

#include "core/program/communicator.h"

namespace infer_dist::dist {

// The kinds of call that the watchdog tells apart. What counts as progress depends on the kind.
enum class ActivityKind : int32_t {
  unmarked,  // anything outside an ActivityScope
  kernel,    // a kernel of the CPU backend
  device,    // a call that may wait for the GPU, and through it for other ranks
  peers,     // a call that may wait for other ranks
};

// What a rank's main thread is doing. The main thread writes it, and the watchdog's thread reads it.
struct Activity {
  std::atomic<ActivityKind> kind = ActivityKind::unmarked;
  std::atomic<uint64_t> changes = 0;  // how often a scope was entered or left; a change is progress
  // Set while the engine runs steps. All long work is then inside an ActivityScope, so CPU time spent outside
  // one does not count as progress.
  std::atomic<bool> stepping = false;
  // Set while a server is idle, which is not a stall. Any thread may set it.
  std::atomic<bool> awaits_clients = false;
  // The CPU-time clock of a thread that stands in for the main one; see WatchedThreadScope.
  static constexpr clockid_t no_stand_in = CLOCK_REALTIME;
  std::atomic<clockid_t> stand_in_clock = no_stand_in;
};

// Tells the watchdog what kind of call the main thread is in. Every blocking MPI and NCCL call needs one.
// Otherwise a rank that only waits for a stalled rank would be blamed itself. `activity` may be null.
class ActivityScope {
 public:
  ActivityScope(Activity* activity, ActivityKind kind) : activity_(activity), outer_(change(kind)) {}
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;
  ~ActivityScope() { change(outer_); }

 private:
  ActivityKind change(ActivityKind kind) const {
    if (activity_ == nullptr) return kind;
    constexpr auto relaxed = std::memory_order_relaxed;
    const ActivityKind before = activity_->kind.load(relaxed);
    activity_->kind.store(kind, relaxed);
    activity_->changes.store(activity_->changes.load(relaxed) + 1, relaxed);
    return before;
  }

  Activity* activity_;
  ActivityKind outer_;
};

// Sets `Activity::stepping` for its lifetime. `activity` may be null.
class SteppingScope {
 public:
  explicit SteppingScope(Activity* activity) : activity_(activity) {
    if (activity_ != nullptr) activity_->stepping = true;
  }
  SteppingScope(const SteppingScope&) = delete;
  SteppingScope& operator=(const SteppingScope&) = delete;
  ~SteppingScope() {
    if (activity_ != nullptr) activity_->stepping = false;
  }

 private:
  Activity* activity_;
};

// A base class of the communicators that mark their calls for the watchdog.
class Watched {
 public:
  explicit Watched(Activity* activity) : activity_(activity) {}
  Activity* activity() const { return activity_; }

 private:
  Activity* activity_;
};

// The Activity of the rank that `group` belongs to, or null if no watchdog watches it, as in tests.
inline Activity* activity_of(const Communicator& group) {
  const auto* watched = dynamic_cast<const Watched*>(&group);
  return watched != nullptr ? watched->activity() : nullptr;
}

}  // namespace infer_dist::dist
