#pragma once

#include <cstdint>
#include <functional>

namespace infer_dist::weights {

// Starts the tasks in order on `workers` threads, the caller's among them. After the first exception no more
// tasks start, and it is thrown again when all threads have ended.
void run_tasks_in_parallel(int64_t tasks, int workers,
                           const std::function<void(int64_t task, int worker)>& run);

}  // namespace infer_dist::weights
