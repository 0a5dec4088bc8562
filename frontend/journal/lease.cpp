#include "frontend/journal/lease.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <random>
#include <system_error>
#include <thread>
#include <utility>

#include "core/base/error.h"
#include "frontend/io/replace_file.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/log_line.h"

namespace infer_dist::frontend {
namespace {

// Both count heartbeats since the last renewal. After the first, the holder must renew the lease before it
// writes again. After the second, another process may take the lease over. The gap ensures that a holder
// stops writing well before that.
constexpr int lease_trusted_for = 2;
constexpr int lease_expires_after = 10;

// Opens the file anew each time, since NFS only shows another host's writes after an open.
std::optional<std::string> read_lease(const std::filesystem::path& path) {
  try {
    return read_file(path);
  } catch (const InputError&) {
    if (path_exists(path)) throw;
    return std::nullopt;
  }
}

// Returns an unknown holder if the text does not parse. A holder that was killed before its first heartbeat
// leaves an empty file.
LeaseHolder parse_lease(const std::optional<std::string>& text) try {
  const auto object = nlohmann::json::parse(text.value_or(""));
  LeaseHolder holder;
  object.at("host").get_to(holder.owner.host);
  object.at("slurm_job").get_to(holder.owner.slurm_job);
  object.at("restarts").get_to(holder.owner.restarts);
  object.at("token").get_to(holder.token);
  holder.name = fmt::format("process {} on {}", object.at("process").get<int64_t>(), holder.owner.host);
  if (!holder.owner.slurm_job.empty()) holder.name += ", SLURM job " + holder.owner.slurm_job;
  return holder;
} catch (const nlohmann::json::exception&) {
  return {};
}

// Whether a holder on this host still has its flock. Unset if that cannot tell: for another host, or on a
// file system without locks.
std::optional<bool> holder_has_flock(const std::filesystem::path& path, const LeaseHolder& holder,
                                     const std::string& this_host) {
  if (holder.token.empty() || holder.owner.host != this_host) return std::nullopt;
  const File file(path, File::Mode::read);
  if (flock(file.descriptor(), LOCK_SH | LOCK_NB) == 0) return false;
  return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
}

// Returns the holder as soon as the file changes from `first`. Unset if the file goes away or the lease
// expires.
std::optional<LeaseHolder> await_heartbeat(const std::filesystem::path& path, const std::string& first,
                                           std::chrono::milliseconds heartbeat) {
  for (int beats = 0; beats < lease_expires_after; ++beats) {
    std::this_thread::sleep_for(heartbeat);
    const std::optional<std::string> now = read_lease(path);
    if (!now) break;
    if (now != first) return parse_lease(now);
  }
  return std::nullopt;
}

}  // namespace

std::optional<LeaseHolder> find_live_holder(const std::filesystem::path& path, const std::string& this_host,
                                            std::chrono::milliseconds heartbeat) try {
  const std::optional<std::string> text = read_lease(path);
  if (!text) return std::nullopt;
  const LeaseHolder holder = parse_lease(text);
  const std::optional<bool> locked = holder_has_flock(path, holder, this_host);
  if (!locked) return await_heartbeat(path, *text, heartbeat);
  return *locked ? std::optional(holder) : std::nullopt;
} catch (const InputError&) {
  if (path_exists(path)) throw;
  return std::nullopt;  // the holder has just released it
}

Lease::Lease(std::filesystem::path path, const JobOptions& options)
    : path_(std::move(path)), owner_(options.owner), heartbeat_(options.heartbeat) {
  std::random_device random;
  token_ = hash_text(std::uniform_int_distribution<uint64_t>()(random));
  bool evicted = false;
  while (!create()) {
    evicted = outwait_holder(options.log);
    remove_if_present(path_);
  }
  heartbeat_thread_ = std::async(std::launch::async, [this, ended = ending_.get_future()] {
    while (ended.wait_for(heartbeat_) == std::future_status::timeout) {
      try {
        const std::lock_guard lock(mutex_);
        renew();
      } catch (const Error&) {
        renewed_ = Clock::time_point();  // makes `check` try again and report the error
      }
    }
  });
  for (int beats = 0; evicted && beats < lease_trusted_for; ++beats) std::this_thread::sleep_for(heartbeat_);
}

Lease::~Lease() {
  ending_.set_value();
  release();
}

bool Lease::create() {
  const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    if (errno == EEXIST) return false;
    const std::string reason = std::generic_category().message(errno);
    throw InputError("cannot write the output {}: {}", (path_.parent_path() / path_.stem()).string(), reason);
  }
  close(descriptor);
  try {
    locked_.emplace(path_, File::Mode::update);
    // The result is ignored: on a file system without locks, the heartbeat alone has to do.
    flock(locked_->descriptor(), LOCK_EX | LOCK_NB);
    write_heartbeat(*locked_);
  } catch (const Error& error) {
    unlink(path_.c_str());
    throw InputError("{}", error.what());
  }
  return true;
}

bool Lease::outwait_holder(std::FILE* log) const {
  const std::optional<std::string> first = read_lease(path_);
  if (!first) return false;
  const LeaseHolder holder = parse_lease(first);
  const auto refusal = [&](const LeaseHolder& alive) {
    return InputError("another job ({}) is writing this output, and holds {}", alive.name, path_.string());
  };
  // If SLURM has requeued this job, the earlier run is obsolete even if it is still alive on its node.
  const bool requeued = !owner_.slurm_job.empty() && holder.owner.slurm_job == owner_.slurm_job &&
                        holder.owner.restarts < owner_.restarts;
  if (const std::optional<bool> locked = holder_has_flock(path_, holder, owner_.host)) {
    if (!*locked) return false;
    if (!requeued) throw refusal(holder);
  }
  if (requeued) return true;

  log_line(log,
           fmt::format("waiting to see whether the holder of {} ({}) is alive", path_.string(), holder.name));
  if (const std::optional<LeaseHolder> alive = await_heartbeat(path_, *first, heartbeat_))
    throw refusal(*alive);
  return false;
}

void Lease::check() {
  if (Clock::now() < renewed_.load() + lease_trusted_for * heartbeat_) return;
  const std::lock_guard lock(mutex_);
  renew();
}

void Lease::renew() {
  if (!locked_) return;
  const std::optional<std::string> text = read_lease(path_);
  if (!text) throw Error("{} was removed while the job ran", path_.string());
  if (const LeaseHolder holder = parse_lease(text); holder.token != token_)
    throw Error("another job ({}) has taken over {}", holder.name, path_.string());
  // If another job takes over just now, it creates a new file, which this write cannot clobber.
  write_heartbeat(*locked_);
}

// The text never gets shorter, so it can be overwritten in place, which works even on a full disk.
void Lease::write_heartbeat(const File& file) {
  const Clock::time_point begun = Clock::now();
  const nlohmann::json object = {{"format_version", 1},
                                 {"host", owner_.host},
                                 {"process", getpid()},
                                 {"slurm_job", owner_.slurm_job},
                                 {"restarts", owner_.restarts},
                                 {"token", token_},
                                 {"beats", ++beats_}};
  const std::string text = object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  file.write_at(0, text.data(), std::ssize(text));
  // Closing a duplicate descriptor flushes the write to an NFS server, and keeps the flock.
  close(dup(file.descriptor()));
  renewed_ = begun;
}

void Lease::release() {
  const std::lock_guard lock(mutex_);
  if (!locked_) return;
  try {
    const bool ours = parse_lease(read_lease(path_)).token == token_;
    if (ours) remove_if_present(path_);
    locked_.reset();
  } catch (const Error&) {
    locked_.reset();  // the lease will expire on its own
  }
}

}  // namespace infer_dist::frontend
