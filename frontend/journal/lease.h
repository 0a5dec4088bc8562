#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <mutex>
#include <optional>
#include <string>

#include "core/base/file.h"
#include "frontend/job/job_options.h"

namespace infer_dist {

// The .lock file: the right to write a job's files. It names its holder, who rewrites it at every heartbeat,
// since on a shared file system `flock` may be missing, know only one host, or outlive a dead one.
class Lease {
 public:
  // Takes over from a holder that is dead, which can take ten heartbeats to find out. An InputError names
  // one that is alive.
  Lease(std::filesystem::path path, const JobOptions& options);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Both may be called from any thread. This one precedes every write, and throws if the lease has been
  // taken over while the process was frozen or cut off. It costs nothing while the heart beats.
  void check();
  void release();

 private:
  using Clock = std::chrono::steady_clock;

  bool create();
  // Returns when the file that is there may be removed: true if its holder may still be running.
  bool outwait_holder(std::FILE* log) const;
  // These need the mutex.
  void renew();
  void write_heartbeat(const File& file);

  std::filesystem::path path_;
  JobOwner owner_;
  std::chrono::milliseconds heartbeat_;
  std::string token_;  // tells this holder from every other

  std::mutex mutex_;
  std::optional<File> locked_;  // absent once released
  int64_t beats_ = 0;
  std::atomic<Clock::time_point> renewed_;
  std::promise<void> ending_;
  std::future<void> heartbeat_thread_;  // last, so that its thread ends first
};

}  // namespace infer_dist
