#include "engine/engine.h"

#include "core/nvtx_range.h"

namespace infer_dist {

Engine::Engine(Executor& executor, HostGroup& replica)
    : executor_(executor), ranks_(executor, replica), scheduler_(executor.limits()) {}

GeneratorLimits Engine::limits() const {
  return {executor_.limits().vocabulary_size, executor_.limits().context_length};
}

std::vector<SequenceUpdate> Engine::step() {
  while (executor_.steps_in_flight() < executor_.limits().steps_in_flight) {
    const std::optional<Step> next = [&] {
      const NvtxRange range("schedule");
      return scheduler_.schedule();
    }();
    if (!next) break;
    ranks_.submit(*next);
  }
  if (executor_.steps_in_flight() > 0) {
    const std::span<const RowResult> results = ranks_.collect();
    const NvtxRange range("retire");
    return scheduler_.retire(results);
  }
  if (!idle()) throw Error("the scheduler has unfinished sequences, but no step to run");
  return {};
}

void Engine::shut_down() {
  while (executor_.steps_in_flight() > 0) scheduler_.retire(ranks_.collect());
  ranks_.close();
}

}  // namespace infer_dist
