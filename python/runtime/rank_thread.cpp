#include "python/runtime/rank_thread.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include "core/base/error.h"
#include "frontend/io/bounded_queue.h"

namespace infer_dist::python {
namespace {

constexpr std::chrono::milliseconds signal_check_period{50};

struct RankThread {
  RankThread() {
    std::thread thread([this] {
      while (std::optional<std::packaged_task<void()>> task = tasks.pop(std::nullopt)) (*task)();
    });
    id = thread.get_id();
    thread.detach();
  }

  frontend::BoundedQueue<std::packaged_task<void()>> tasks{INT64_MAX, INT64_MAX};
  std::atomic<int64_t> unfinished = 0;
  pid_t process = getpid();
  std::thread::id id;
};

// Started by the first task, so that a process may fork freely until then. It is never destroyed, because
// Python objects can outlive C++'s statics.
std::atomic<RankThread*> rank_thread = nullptr;

}  // namespace

std::shared_future<void> post_to_rank_thread(std::function<void()> task) {
  static RankThread* const thread = rank_thread = new RankThread;
  if (rank_thread_is_lost()) {
    throw Error(
        "this process was forked from one that had already used infer_dist; start it with "
        "multiprocessing's \"spawn\" method instead");
  }
  std::packaged_task<void()> counted([work = std::move(task)]() mutable {
    const std::shared_ptr<void> finish(nullptr, [](void*) { --thread->unfinished; });
    std::exchange(work, nullptr)();  // what it has captured is destroyed here, before anyone is woken
  });
  std::shared_future<void> done = counted.get_future();
  ++thread->unfinished;
  thread->tasks.push(std::move(counted), 0);
  return done;
}

bool rank_thread_is_busy() { return rank_thread != nullptr && rank_thread.load()->unfinished > 0; }

bool on_rank_thread() {
  return rank_thread != nullptr && rank_thread.load()->id == std::this_thread::get_id();
}

bool rank_thread_is_lost() { return rank_thread != nullptr && rank_thread.load()->process != getpid(); }

void await_task(const std::shared_future<void>& done, const std::function<void()>& interrupted) {
  const auto is_done = [&] {
    const nanobind::gil_scoped_release released;
    return done.wait_for(signal_check_period) == std::future_status::ready;
  };
  while (!is_done()) {
    if (PyErr_CheckSignals() == 0) continue;
    {
      const nanobind::gil_scoped_release released;
      interrupted();
    }
    throw nanobind::python_error();
  }
  done.get();
}

}  // namespace infer_dist::python
