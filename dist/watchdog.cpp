#include "dist/watchdog.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sysexits.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <condition_variable>
#include <cstdlib>

#include "dist/agreement.h"
#include "dist/world.h"

namespace infer_dist::dist {
namespace {

// The fractions of the deadline after which a rank declares a fault. Rank 0 goes first, because it sees all
// ranks and can name the culprit. The rest of the deadline is left for exiting.
constexpr double first_rank_timeout_share = 0.7;
constexpr double other_rank_timeout_share = 0.8;
constexpr Seconds longest_tick{0.25};
// Long enough to learn of another rank's death, or for another rank to print before the launcher kills it.
constexpr Seconds grace_period{0.1};

Seconds tick_of(Seconds deadline) { return std::min(deadline / 40, longest_tick); }

int milliseconds_in(Seconds time) { return static_cast<int>(time.count() * 1000); }

// Bypasses stdio, whose lock a stalled thread may hold, and gives up if stderr is a full pipe.
void print_fatal_error(const std::string& message) {
  const std::string line = "error: " + message + "\n";
  pollfd log{STDERR_FILENO, POLLOUT, 0};
  for (size_t done = 0; done < line.size() && poll(&log, 1, milliseconds_in(grace_period)) > 0;) {
    const ssize_t written = write(log.fd, line.data() + done, std::min<size_t>(line.size() - done, PIPE_BUF));
    if (written <= 0) return;
    done += written;
  }
}

}  // namespace

struct Watchdog::Message {
  Heartbeat heartbeat;
  StopRequest stop;
  int64_t stop_request_count = 0;
  int32_t leaving = 0;
  int32_t failed = 0;  // the sender has printed an error, and all ranks must exit
};

void Watchdog::start(Communicator& world, Seconds deadline, std::function<bool()> blocked_on_pipe) {
  rank_ = world.rank();
  deadline_ = deadline;
  const std::vector<std::string> hosts = gather_texts(world, host_name());
  try {
    if (world.size() > 1) channels_ = connect_heartbeat_channels(world);
  } catch (const SharedFailure& failure) {
    if (rank_ == 0) {
      fmt::print(stderr, "warning: each rank watches only itself, and signals reach only rank 0: {}\n",
                 failure.what());
    }
  }
  health_.push_back({rank_, hosts[rank_]});
  for (int channel = 0; channel < std::ssize(channels_); ++channel) {
    const int other = rank_ == 0 ? channel + 1 : 0;
    health_.push_back({other, hosts[other]});
  }
  prints_faults_ = rank_ == 0 || channels_.empty() ||
                   std::find(hosts.begin() + 1, hosts.end(), hosts[rank_]) == hosts.begin() + rank_;
  sees_whole_job_ = rank_ == 0 && std::ssize(health_) == world.size();
  wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wake_.get() < 0) throw Error("cannot make the watchdog's eventfd");
  thread_ = std::thread([this, deadline, monitor = ProgressMonitor(activity_, std::move(blocked_on_pipe))] {
    try {
      watch(monitor, tick_of(deadline));
    } catch (const std::exception& error) {
      fail(fmt::format("{}: the watchdog failed: {}", name_rank(rank_), error.what()));
    }
  });
}

Watchdog::~Watchdog() {
  if (!thread_.joinable()) return;
  const ActivityScope waiting(&activity_, ActivityKind::peers);
  closing_ = true;
  eventfd_write(wake_.get(), 1);  // if this fails, the thread wakes at its next tick
  thread_.join();
}

void Watchdog::set_deadline(Seconds deadline) {
  const std::lock_guard lock(mutex_);
  deadline_ = deadline;
}

void Watchdog::watch(ProgressMonitor monitor, Seconds tick) {
  AwakeClock clock(tick);
  // Incoming messages do not wake the thread, since thousands of ranks may send them: they are read at the
  // next tick. Only a closed channel, or the destructor through `wake_`, wakes it early.
  std::vector<pollfd> events;
  events.reserve(channels_.size() + 1);
  for (const HeartbeatChannel& channel : channels_) events.push_back({channel.descriptor(), POLLRDHUP, 0});
  events.push_back({wake_.get(), POLLIN, 0});
  while (true) {
    poll(events.data(), events.size(), milliseconds_in(tick));  // a failure only shortens the tick
    if (events.back().revents != 0) events.back().fd = -1;
    const Seconds elapsed = clock.advance();
    const Heartbeat heartbeat = monitor.sample(elapsed);

    const std::lock_guard lock(mutex_);
    health_[0].heartbeat = heartbeat;
    receive_all(elapsed);
    for (size_t channel = 0; channel < channels_.size(); ++channel) {
      if (channels_[channel].closed()) events[channel].fd = -1;
    }
    if (closing_ && (rank_ != 0 || std::ranges::all_of(channels_, &HeartbeatChannel::closed))) return;
    if (rank_ != 0 && health_.back().done && !health_[0].leaving) std::_Exit(EX_TEMPFAIL);
    const Seconds limit = deadline_ * (rank_ == 0 ? first_rank_timeout_share : other_rank_timeout_share);
    if (const auto fault = find_fault(health_, limit, sees_whole_job_)) {
      if (!prints_faults_) std::this_thread::sleep_for(grace_period + tick);
      const std::string flag = fmt::format(" (--distributed-timeout-seconds is {:g})", deadline_.count());
      const bool death = std::ranges::any_of(health_, &RankHealth::dead);
      end_job(prints_faults_ ? *fault + (death ? "" : flag) : "");
    }
    send_to_all(false);
  }
}

void Watchdog::receive_all(Seconds elapsed) {
  for (size_t channel = 0; channel < channels_.size(); ++channel) {
    RankHealth& other = health_[channel + 1];
    other.silent += elapsed;
    for (Message message; channels_[channel].receive(message);) {
      if (message.failed != 0) end_job("");
      other.silent = {};
      other.leaving = message.leaving != 0;
      if (rank_ != 0) continue;
      other.heartbeat = message.heartbeat;
      if (message.stop.reason != 0) note_stop({other.rank, message.stop.reason});
      stop_request_count_ +=
          message.stop_request_count - std::exchange(other.stop_request_count, message.stop_request_count);
    }
    other.done = channels_[channel].closed() && other.leaving;
    other.dead = channels_[channel].closed() && !other.leaving;
  }
}

void Watchdog::send_to_all(bool failed) {
  if (channels_.empty()) return;
  const Message message{health_[0].heartbeat, stop_request().value_or(StopRequest()), stop_request_count_,
                        health_[0].leaving ? 1 : 0, failed ? 1 : 0};
  for (HeartbeatChannel& channel : channels_) {
    if (!channel.closed()) channel.send(message);
  }
}

void Watchdog::end_job(const std::string& message) {
  if (!message.empty()) print_fatal_error(message);
  send_to_all(true);
  std::_Exit(EXIT_FAILURE);
}

void Watchdog::fail(const std::string& message) {
  if (!channels_.empty()) std::this_thread::sleep_for(2 * grace_period);
  const std::lock_guard lock(mutex_);
  end_job(message);
}

void Watchdog::announce_leaving() {
  const std::lock_guard lock(mutex_);
  if (channels_.empty()) return;
  health_[0].leaving = true;
  send_to_all(false);
}

void Watchdog::request_stop(int32_t reason) {
  note_stop({rank_, reason});
  ++stop_request_count_;
}

void Watchdog::note_stop(StopRequest request) {
  uint64_t none = 0;
  stop_.compare_exchange_strong(none, std::bit_cast<uint64_t>(request));
}

std::optional<StopRequest> Watchdog::stop_request() const {
  const uint64_t bits = stop_.load(std::memory_order_relaxed);
  return bits == 0 ? std::nullopt : std::optional(std::bit_cast<StopRequest>(bits));
}

Countdown::Countdown(Seconds time, std::string message)
    : thread_([time, message = std::move(message)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        AwakeClock clock(longest_tick);
        for (Seconds left = time * other_rank_timeout_share; left > Seconds(); left -= clock.advance()) {
          if (never.wait_for(lock, stop, longest_tick, [&] { return stop.stop_requested(); })) return;
        }
        print_fatal_error(message);
        std::_Exit(EXIT_FAILURE);
      }) {}

}  // namespace infer_dist::dist
