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

namespace infer_dist::frontend {

// The process that a .lock file names.
struct LeaseHolder {
  JobOwner owner;
  std::string token;
  std::string name = "unknown";  // for messages
};

// Returns the holder of a lease if it is alive, and changes nothing. Like taking the lease over, it needs ten
// heartbeats to tell that a holder on another host is dead.
std::optional<LeaseHolder> find_live_holder(const std::filesystem::path& path, const std::string& this_host,
                                            std::chrono::milliseconds heartbeat);

// The .lock file, which gives one process the right to write a job's files. It names its holder, which
// rewrites it at every heartbeat. flock alone would not do: on a shared file system it may be missing, local
// to one host, or outlive a dead holder.
class Lease {
 public:
  // Acquires the lease. It takes over from a dead holder, which can take ten heartbeats to detect, and throws
  // an InputError that names a live one.
  Lease(std::filesystem::path path, const JobOptions& options);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Call `check` before every write. It throws if the lease was taken over while this process was frozen or
  // cut off, and does no I/O while heartbeats are on time. Both methods are thread-safe.
  void check();
  void release();

  const std::string& token() const { return token_; }

 private:
  using Clock = std::chrono::steady_clock;

  bool create();
  // Returns once the existing file may be removed, or throws if its holder is alive. Returns true if the
  // holder is an earlier run of this SLURM job that may still be running.
  bool outwait_holder(std::FILE* log) const;
  // The caller must hold `mutex_` for these.
  void renew();
  void write_heartbeat(const File& file);

  std::filesystem::path path_;
  JobOwner owner_;
  std::chrono::milliseconds heartbeat_;
  std::string token_;  // a random id that distinguishes this holder from any other

  std::mutex mutex_;
  std::optional<File> locked_;  // unset once the lease is released
  int64_t beats_ = 0;
  std::atomic<Clock::time_point> renewed_;
  std::promise<void> ending_;
  std::future<void> heartbeat_thread_;  // declared last, so that it is joined first
};

}  // namespace infer_dist::frontend
