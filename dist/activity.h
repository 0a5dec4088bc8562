#pragma once

#include <atomic>
#include <cstdint>

#include "core/program/communicator.h"

namespace infer_dist {

enum class ActivityKind : int32_t {
  unmarked,  // whatever is not marked
  kernel,    // of the CPU backend
  device,    // a call that may wait for the GPU, and through it for other ranks
  peers,     // a call that may wait for other ranks
};

// What a rank's main thread is doing. Only that thread writes it, and the watchdog's reads it.
struct Activity {
  std::atomic<ActivityKind> kind = ActivityKind::unmarked;
  std::atomic<uint64_t> changes = 0;
  // While the engine runs, nothing takes long between two marked calls, so a busy thread is no sign of life.
  std::atomic<bool> stepping = false;
  // A server has nothing to do. With replicas, the dealer's thread sets it.
  std::atomic<bool> awaits_clients = false;
};

// Marks a call, for as long as it lives. Every MPI and NCCL call needs one, or a rank that waits in it would
// be taken for the one that stalls. `activity` is null where nobody watches.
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

// Sets `Activity::stepping` for as long as it lives.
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

// A base of the communicators that mark their calls.
class Watched {
 public:
  explicit Watched(Activity* activity) : activity_(activity) {}
  Activity* activity() const { return activity_; }

 private:
  Activity* activity_;
};

// That of the rank that `group` belongs to. Null for a group of threads that nobody watches.
inline Activity* activity_of(const Communicator& group) {
  const auto* watched = dynamic_cast<const Watched*>(&group);
  return watched != nullptr ? watched->activity() : nullptr;
}

}  // namespace infer_dist
