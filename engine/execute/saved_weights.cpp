#include "engine/execute/saved_weights.h"

#include <atomic>
#include <functional>
#include <future>

namespace infer_dist::engine {
namespace {

// A copy to or from pageable memory is limited by the CPU, so several threads share the weights.
void for_each_weight(const Executor& executor, int threads,
                     const std::function<void(size_t, const WeightTarget&)>& copy) {
  const std::vector<WeightTarget> targets = executor.weight_targets();
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(threads);
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < targets.size(); index = next++) copy(index, targets[index]);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace

SavedWeights::SavedWeights(const Executor& executor, Memory& memory, int threads)
    : copies_(executor.weight_targets().size()) {
  for_each_weight(executor, threads, [&](size_t index, const WeightTarget& target) {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): see `copies_`
    copies_[index] = std::make_unique_for_overwrite<std::byte[]>(target.spec.bytes());
    memory.read(copies_[index].get(), target.device, target.spec.bytes());
  });
}

void SavedWeights::restore(const Executor& executor, Memory& memory, int threads) const {
  for_each_weight(executor, threads, [&](size_t index, const WeightTarget& target) {
    memory.write(target.device, copies_.at(index).get(), target.spec.bytes());
  });
}

}  // namespace infer_dist::engine
