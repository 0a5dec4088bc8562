#pragma once

#include <memory>
#include <vector>

#include "engine/execute/executor.h"

namespace infer_dist::engine {

// A copy of an executor's weights in host memory.
class SavedWeights {
 public:
  SavedWeights(const Executor& executor, Memory& memory, int threads);

  // Writes them into an executor of the same plan.
  void restore(const Executor& executor, Memory& memory, int threads) const;

 private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would first fill gigabytes with zeros
  std::vector<std::unique_ptr<std::byte[]>> copies_;  // in the order of Executor::weight_targets
};

}  // namespace infer_dist::engine
