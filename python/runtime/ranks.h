#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "dist/world.h"

// The ranks that run a Python script together, and the objects that live on them. Call all of this with the
// GIL held, unless a comment says otherwise. Tasks run on the rank thread, and must not touch Python.

namespace infer_dist::python {

// A call that all ranks must make at the same point of their script. Otherwise it is a ValueError on all.
struct Call {
  std::string name;       // for messages, such as "LLM.generate"
  std::string arguments;  // whatever else must be equal on all ranks; hash what is long
  // After Ctrl-C, the task goes on in the background and the caller returns at once. The task must then own
  // all that it uses. Without this, Ctrl-C waits for the task.
  bool detachable = false;
};

// One group of ranks with its World. It lasts until the script ends, and all objects on these ranks share it.
// Between calls, the watchdog lets the script take as long as it likes.
class Ranks {
 public:
  // Collective. The ranks are those of `communicator`, a handle from `_ranks.handle_of`. Without one they are
  // MPI_COMM_WORLD if MPI is running or a launcher started the process, and else this process alone.
  // `timeout_seconds` is the watchdog's deadline from now on.
  static Ranks& join(std::optional<int32_t> communicator, int32_t timeout_seconds);
  // Destroys all objects, and leaves all groups, once the other ranks do so too. If the script has `failed`,
  // the wait for them is limited.
  static void leave_all(bool failed);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Collective. Runs `task`, and rethrows its exception. If there are several ranks, any exception but a
  // SharedFailure ends the job instead, so check input inside `dist::run_together`.
  void run(Call call, std::function<void(const dist::World&)> task);
  // For a task on the first rank: whether Ctrl-C has interrupted the call on any rank.
  bool interrupted() const;

 private:
  template <typename T>
  friend class Resident;
  struct Interruption;

  Ranks(std::unique_ptr<dist::World> world, int32_t timeout_seconds);
  void agree_on(const Call& call);
  void interrupt(Interruption& interruption);
  void leave(bool failed);
  void destroy_object(int64_t id);
  void* object(int64_t id) const;  // collective

  int rank_;
  int size_;
  std::atomic<int64_t> next_object_ = 0;
  std::atomic<int64_t> own_stop_requests_ = 0;
  std::mutex world_mutex_;  // keeps `interrupt` from using the World while it is destroyed

  // Only the rank thread uses these.
  int32_t timeout_seconds_;
  std::unique_ptr<dist::World> world_;  // null once this rank has left
  std::string departure_;               // set once any rank has left: the error for further calls
  std::map<int64_t, std::shared_ptr<void>> objects_;
  std::shared_ptr<Interruption> current_;
  int64_t earlier_stop_requests_ = 0;  // of all ranks, before the current call
};

// Owns a T that is made, used and destroyed on the rank thread, at the latest when the script ends.
template <typename T>
class Resident {
 public:
  // `make` runs as a task of `Ranks::run`.
  Resident(Ranks& ranks, Call call, std::function<std::unique_ptr<T>(const dist::World&)> make)
      : Resident(ranks) {
    ranks.run(std::move(call), [&ranks, id = id_, make = std::move(make)](const dist::World& world) {
      ranks.objects_.emplace(id, make(world));
    });
  }
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): posting throws only in a forked child, where nothing is posted
  ~Resident() { close(); }

  Ranks& ranks() const { return ranks_; }

  // Like `Ranks::run`. After `close`, it is a RuntimeError.
  void run(Call call, std::function<void(T&)> task) {
    call.arguments += " on object " + std::to_string(id_);
    ranks_.run(std::move(call), [&ranks = ranks_, id = id_, task = std::move(task)](const dist::World&) {
      task(*static_cast<T*>(ranks.object(id)));
    });
  }

  // Destroys the T. It may be called again.
  void close() { ranks_.destroy_object(id_); }

 private:
  // Delegating to this makes the destructor run if the public constructor throws, as it does after Ctrl-C.
  explicit Resident(Ranks& ranks) : ranks_(ranks), id_(ranks.next_object_++) {}

  Ranks& ranks_;
  int64_t id_;
};

}  // namespace infer_dist::python
