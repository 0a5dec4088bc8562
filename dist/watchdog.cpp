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

namespace infer_dist {
namespace {

// Parts of the deadline. The first rank knows most, so it decides first; the rest is left for ending.
constexpr double first_rank_patience = 0.7;
constexpr double other_rank_patience = 0.8;
constexpr Seconds longest_tick{0.25};
// For the news of a death to arrive, or for another rank to speak before the launcher kills it.
constexpr Seconds moment{0.1};

Seconds tick_of(Seconds deadline) { return std::min(deadline / 40, longest_tick); }

int milliseconds_in(Seconds time) { return static_cast<int>(time.count() * 1000); }

// Past stdio, whose lock a stalled thread may hold, and not into a pipe that is full.
void say_last_words(const std::string& message) {
  const std::string line = "error: " + message + "\n";
  pollfd log{STDERR_FILENO, POLLOUT, 0};
  for (size_t done = 0; done < line.size() && poll(&log, 1, milliseconds_in(moment)) > 0;) {
    const ssize_t written = write(log.fd, line.data() + done, std::min<size_t>(line.size() - done, PIPE_BUF));
    if (written <= 0) return;
    done += written;
  }
}

}  // namespace

struct Watchdog::Message {
  Pulse pulse;
  StopRequest stop;
  int64_t stop_request_count = 0;
  int32_t leaving = 0;
  int32_t failed = 0;  // the job ends, and the cause has been said
};

void Watchdog::start(Communicator& world, Seconds deadline, std::function<bool()> held_up) {
  rank_ = world.rank();
  deadline_ = deadline;
  const std::vector<std::string> hosts = gather_texts(world, host_name());
  try {
    if (world.size() > 1) lines_ = connect_lifelines(world);
  } catch (const SharedFailure& failure) {
    if (rank_ == 0) {
      fmt::print(stderr, "warning: each rank watches only itself, and signals reach only rank 0: {}\n",
                 failure.what());
    }
  }
  health_.push_back({rank_, hosts[rank_]});
  for (int line = 0; line < std::ssize(lines_); ++line) {
    const int other = rank_ == 0 ? line + 1 : 0;
    health_.push_back({other, hosts[other]});
  }
  speaks_ = rank_ == 0 || lines_.empty() ||
            std::find(hosts.begin() + 1, hosts.end(), hosts[rank_]) == hosts.begin() + rank_;
  sees_whole_job_ = rank_ == 0 && std::ssize(health_) == world.size();
  wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wake_.get() < 0) throw Error("cannot make the watchdog's eventfd");
  thread_ = std::thread([this, signs = VitalSigns(activity_, std::move(held_up))] {
    try {
      watch(signs);
    } catch (const std::exception& error) {
      fail(fmt::format("{}: the watchdog failed: {}", name_rank(rank_), error.what()));
    }
  });
}

Watchdog::~Watchdog() {
  if (!thread_.joinable()) return;
  const Doing waiting(&activity_, Task::peers);
  closing_ = true;
  eventfd_write(wake_.get(), 1);  // or else it wakes at its next tick
  thread_.join();
}

void Watchdog::watch(VitalSigns signs) {
  const Seconds tick = tick_of(deadline_);
  const Seconds limit = deadline_ * (rank_ == 0 ? first_rank_patience : other_rank_patience);
  AwakeClock clock(tick);
  // Only a line's end wakes the thread early, since thousands of ranks may be sending.
  std::vector<pollfd> events;
  events.reserve(lines_.size() + 1);
  for (const Lifeline& line : lines_) events.push_back({line.descriptor(), POLLRDHUP, 0});
  events.push_back({wake_.get(), POLLIN, 0});
  while (true) {
    poll(events.data(), events.size(), milliseconds_in(tick));  // a failure only shortens the tick
    if (events.back().revents != 0) events.back().fd = -1;
    const Seconds elapsed = clock.advance();
    const Pulse pulse = signs.take(elapsed);

    const std::lock_guard lock(mutex_);
    health_[0].pulse = pulse;
    listen(elapsed);
    for (size_t line = 0; line < lines_.size(); ++line) {
      if (lines_[line].closed()) events[line].fd = -1;
    }
    if (closing_ && (rank_ != 0 || std::ranges::all_of(lines_, &Lifeline::closed))) return;
    if (rank_ != 0 && health_.back().done && !health_[0].leaving) std::_Exit(EX_TEMPFAIL);
    if (const auto fault = find_fault(health_, limit, sees_whole_job_)) {
      if (!speaks_) std::this_thread::sleep_for(moment + tick);
      const std::string flag = fmt::format(" (--distributed-timeout-seconds is {:g})", deadline_.count());
      const bool death = std::ranges::any_of(health_, &RankHealth::dead);
      end_job(speaks_ ? *fault + (death ? "" : flag) : "");
    }
    send_to_all(false);
  }
}

void Watchdog::listen(Seconds elapsed) {
  for (size_t line = 0; line < lines_.size(); ++line) {
    RankHealth& other = health_[line + 1];
    other.silent += elapsed;
    for (Message message; lines_[line].receive(message);) {
      if (message.failed != 0) end_job("");
      other.silent = {};
      other.leaving = message.leaving != 0;
      if (rank_ != 0) continue;
      other.pulse = message.pulse;
      if (message.stop.reason != 0) note_stop({other.rank, message.stop.reason});
      stop_request_count_ +=
          message.stop_request_count - std::exchange(other.stop_request_count, message.stop_request_count);
    }
    other.done = lines_[line].closed() && other.leaving;
    other.dead = lines_[line].closed() && !other.leaving;
  }
}

void Watchdog::send_to_all(bool failed) {
  if (lines_.empty()) return;
  const Message message{health_[0].pulse, stop_request().value_or(StopRequest()), stop_request_count_,
                        health_[0].leaving ? 1 : 0, failed ? 1 : 0};
  for (Lifeline& line : lines_) {
    if (!line.closed()) line.send(message);
  }
}

void Watchdog::end_job(const std::string& message) {
  if (!message.empty()) say_last_words(message);
  send_to_all(true);
  std::_Exit(EXIT_FAILURE);
}

void Watchdog::fail(const std::string& message) {
  if (!lines_.empty()) std::this_thread::sleep_for(2 * moment);
  const std::lock_guard lock(mutex_);
  end_job(message);
}

void Watchdog::announce_leaving() {
  const std::lock_guard lock(mutex_);
  if (lines_.empty()) return;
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
        for (Seconds left = time * other_rank_patience; left > Seconds(); left -= clock.advance()) {
          if (never.wait_for(lock, stop, longest_tick, [&] { return stop.stop_requested(); })) return;
        }
        say_last_words(message);
        std::_Exit(EXIT_FAILURE);
      }) {}

}  // namespace infer_dist
