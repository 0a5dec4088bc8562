#pragma once

#include <cstdint>
#include <functional>

namespace infer_dist::weights {

// Runs tasks 0 to `tasks` - 1 on `workers` threads, one of which is the calling thread. Tasks start in order.
// Once a task throws, no more tasks start, and the first exception is rethrown when all threads have ended.
void run_tasks_in_parallel(int64_t tasks, int workers,
                           const std::function<void(int64_t task, int worker)>& run);

}  // namespace infer_dist::weights
