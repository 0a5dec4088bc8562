#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "dist/thread_group.h"

namespace infer_dist {

// Runs `task` on each rank of a thread group, and throws the first failure. The first rank is the calling
// thread. A rank leaves the group when its task ends, so the others do not wait for one that has failed.
inline void on_thread_ranks(int size, const std::function<void(dist::HostGroup&)>& task) {
  std::vector<std::unique_ptr<dist::HostGroup>> group = dist::make_thread_group(size);
  std::mutex mutex;
  std::exception_ptr failure;
  const auto run = [&](int rank) {
    try {
      task(*group[rank]);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
    group[rank].reset();
  };
  std::vector<std::thread> others;
  for (int rank = 1; rank < size; ++rank) others.emplace_back(run, rank);
  run(0);
  for (std::thread& other : others) other.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace infer_dist
