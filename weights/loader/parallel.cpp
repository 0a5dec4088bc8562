#include "weights/loader/parallel.h"

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace infer_dist::weights {

void run_tasks_in_parallel(int64_t tasks, int workers,
                           const std::function<void(int64_t task, int worker)>& run) {
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_error;
  const auto work = [&](int worker) {
    try {
      for (int64_t task = next++; task < tasks && !failed; task = next++) run(task, worker);
    } catch (...) {
      if (!failed.exchange(true)) first_error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int worker = 1; worker < workers && worker < tasks; ++worker) threads.emplace_back(work, worker);
    work(0);
  }
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace infer_dist::weights
