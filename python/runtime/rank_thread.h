#pragma once

#include <functional>
#include <future>

// The one thread on which a Python process does all its work as a rank. The engine and the watchdog expect a
// single thread, CUDA's current device stays apart from PyTorch's, and Python's own thread is free to answer
// Ctrl-C.

namespace infer_dist::python {

// Queues `task`, which must not touch Python. Tasks run in order, and the future holds what one throws.
std::shared_future<void> post_to_rank_thread(std::function<void()> task);

// Whether a task is running or queued.
bool rank_thread_is_busy();
bool on_rank_thread();
// True in a child that was forked after the thread had started, since a fork copies no threads.
bool rank_thread_is_lost();

// Waits for a task with the GIL released, and rethrows its exception. If a signal's handler raises meanwhile,
// as Ctrl-C's does, this calls `interrupted` without the GIL, and then throws the handler's exception.
void await_task(const std::shared_future<void>& done, const std::function<void()>& interrupted);

}  // namespace infer_dist::python
