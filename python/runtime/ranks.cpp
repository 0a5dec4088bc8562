#include "python/runtime/ranks.h"

#include <nanobind/nanobind.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "dist/agreement.h"
#include "dist/shared_mpi.h"
#include "dist/watchdog.h"
#include "python/runtime/rank_thread.h"
#include "runtime/bootstrap.h"

namespace infer_dist::python {
namespace {

const std::string end_of_script = "the end of its script";

struct JoinedGroup {
  std::vector<int> members;  // as ranks of MPI_COMM_WORLD; empty without MPI
  Ranks* ranks;              // never destroyed, since Python objects may refer to it until the process ends
};

// In the order of joining, which is the same on all members. Only the rank thread uses it.
std::vector<JoinedGroup> joined_groups;
std::atomic<bool> has_joined = false;
// The last call that Ctrl-C has detached. Earlier ones end before it.
std::shared_future<void> last_detached;

bool detached_call_runs(std::chrono::seconds patience = {}) {
  return last_detached.valid() && last_detached.wait_for(patience) != std::future_status::ready;
}

// Lets the watchdog see stalls for the length of a call.
class CallScope {
 public:
  explicit CallScope(const dist::World& world) : activity_(world.watchdog().activity()) {
    activity_.awaits_clients = false;
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { activity_.awaits_clients = true; }

 private:
  dist::Activity& activity_;
};

}  // namespace

struct Ranks::Interruption {
  int64_t earlier_stop_requests = 0;  // this rank's, when the call was made
  std::atomic<bool> happened = false;
};

Ranks::Ranks(std::unique_ptr<dist::World> world, int32_t timeout_seconds)
    : rank_(world->ranks().rank()),
      size_(world->ranks().size()),
      timeout_seconds_(timeout_seconds),
      world_(std::move(world)) {
  world_->watchdog().activity().awaits_clients = true;
}

Ranks& Ranks::join(std::optional<int32_t> communicator, int32_t timeout_seconds) {
  const auto found = std::make_shared<Ranks*>();
  const std::shared_future<void> done = post_to_rank_thread([=] {
    const std::optional<dist::MpiHandle> handle =
        communicator ? dist::MpiHandle{*communicator} : dist::share_mpi_world();
    std::vector<int> members = handle ? dist::world_ranks_of(*handle) : std::vector<int>();
    if (const auto known = std::ranges::find(joined_groups, members, &JoinedGroup::members);
        known != joined_groups.end()) {
      Ranks& ranks = *(*found = known->ranks);
      ranks.timeout_seconds_ = timeout_seconds;
      if (ranks.world_) ranks.world_->watchdog().set_deadline(dist::Seconds(timeout_seconds));
      return;
    }
    // Joining has a deadline, which must not count the time that a rank spends in its script before.
    if (handle) dist::await_members(*handle);
    const runtime::JoinSettings settings{.parallel = {.timeout_seconds = timeout_seconds},
                                         .may_run_alone = communicator.has_value()};
    *found = new Ranks(runtime::join_world(settings, handle), timeout_seconds);
    joined_groups.push_back({std::move(members), *found});
    if (!handle) return;
    // The script may call mpi4py's Finalize while its objects are still alive.
    dist::call_before_mpi_ends([] {
      if (on_rank_thread()) return;
      post_to_rank_thread([] {
        for (const JoinedGroup& group : joined_groups) group.ranks->leave(false);
      }).wait();
    });
  });
  has_joined = true;
  try {
    await_task(done, [] {});
  } catch (const nanobind::python_error&) {
    last_detached = done;
    throw;
  }
  return **found;
}

void Ranks::leave_all(bool failed) {
  if (!has_joined || rank_thread_is_lost()) return;
  constexpr std::chrono::seconds time_to_cancel_requests{2};
  if (detached_call_runs(time_to_cancel_requests) || (failed && rank_thread_is_busy())) {
    // Do not wait for a download or a load that the user has interrupted. The process must then end before
    // C++'s statics are destroyed, since the task may be using them.
    const auto end_at_once = [](int status, void*) {
      static_cast<void>(std::fflush(nullptr));
      std::_Exit(status);
    };
    if (on_exit(end_at_once, nullptr) == 0) return;
  }
  await_task(post_to_rank_thread([failed] {
               for (const JoinedGroup& group : joined_groups) group.ranks->leave(failed);
               dist::end_shared_mpi();
             }),
             [] {});
}

void Ranks::leave(bool failed) {
  if (!world_) return;
  // The others may never come, for example if they wait for this rank in a collective of the script's own.
  std::optional<dist::Countdown> countdown;
  if (failed && size_ > 1)
    countdown.emplace(dist::Seconds(timeout_seconds_), dist::name_rank(rank_) + ": its script has failed");
  try {
    if (departure_.empty()) runtime::abort_on_lone_failure(*world_, [&] { agree_on({end_of_script}); });
  } catch (const dist::SharedFailure&) {  // NOLINT(bugprone-empty-catch): the ranks that go on report it
  }
  departure_ = "the ranks have parted, because the script or MPI has ended";
  objects_.clear();
  std::unique_lock lock(world_mutex_);
  const std::unique_ptr<dist::World> world = std::move(world_);
  lock.unlock();
}

void Ranks::agree_on(const Call& call) {
  dist::HostGroup& ranks = world_->ranks();
  // The broadcast comes first, because a rank can sleep in it while the first is busy with its script.
  const std::string arguments = dist::broadcast_text(ranks, call.arguments, 0);
  const std::vector<std::string> names = dist::gather_texts(ranks, call.name);
  if (const auto gone = std::ranges::find(names, end_of_script); gone != names.end()) {
    departure_ =
        fmt::format("rank {} has reached the end of its script, or has failed, so the others cannot go on",
                    gone - names.begin());
    throw dist::SharedFailure(departure_, false);
  }
  dist::run_together(ranks, [&] {
    constexpr const char* rule = "all ranks must make the same calls with the same arguments";
    if (call.name != names[0])
      throw InputError("it calls {} where rank 0 calls {}; {}", call.name, names[0], rule);
    if (call.arguments != arguments)
      throw InputError("its call of {} differs from that of rank 0; {}", call.name, rule);
  });
}

void Ranks::run(Call call, std::function<void(const dist::World&)> task) {
  const auto interruption = std::make_shared<Interruption>();
  interruption->earlier_stop_requests = own_stop_requests_;
  const bool detachable = call.detachable;
  const std::shared_future<void> done =
      post_to_rank_thread([this, interruption, call = std::move(call), task = std::move(task)] {
        if (!departure_.empty()) throw Error("{}", departure_);
        const CallScope scope(*world_);
        current_ = interruption;
        if (size_ == 1) return task(*world_);
        runtime::abort_on_lone_failure(*world_, [&] {
          agree_on(call);
          const std::vector<int64_t> counts =
              dist::gather_counts(world_->ranks(), interruption->earlier_stop_requests);
          earlier_stop_requests_ = std::reduce(counts.begin(), counts.end());
          task(*world_);
        });
      });
  try {
    await_task(done, [&] {
      interrupt(*interruption);
      if (!detachable) done.wait();
    });
  } catch (const nanobind::python_error&) {
    if (detachable) last_detached = done;
    throw;
  }
}

// The watchdog carries the request to the first rank.
void Ranks::interrupt(Interruption& interruption) {
  interruption.happened = true;
  const std::lock_guard lock(world_mutex_);
  if (rank_ == 0 || !world_) return;
  ++own_stop_requests_;
  world_->watchdog().request_stop(SIGINT);
}

bool Ranks::interrupted() const {
  return current_->happened || world_->watchdog().stop_request_count() > earlier_stop_requests_;
}

void Ranks::destroy_object(int64_t id) {
  if (rank_thread_is_lost()) return;
  const std::shared_future<void> done = post_to_rank_thread([this, id] { objects_.erase(id); });
  if (detached_call_runs()) return;
  const nanobind::gil_scoped_release released;
  done.wait();
}

void* Ranks::object(int64_t id) const {
  const auto found = objects_.find(id);
  dist::run_together(world_->ranks(), [&] {
    if (found == objects_.end()) throw Error("the object has been closed");
  });
  return found->second.get();
}

}  // namespace infer_dist::python
