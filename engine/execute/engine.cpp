#include "engine/execute/engine.h"

#include "core/base/nvtx_range.h"

namespace infer_dist::engine {

Engine::Engine(Executor& executor, dist::HostGroup& replica, ConstraintCompiler* compiler,
               Speculation* speculation)
    : executor_(executor), link_(executor, replica), scheduler_(executor.limits(), compiler, speculation) {}

GeneratorLimits Engine::limits() const {
  const EngineLimits& limits = executor_.limits();
  return {limits.vocabulary_size, limits.context_length, limits.max_logit_rows};
}

std::vector<SequenceUpdate> Engine::poll() {
  // Keep the device's queue full. A step that waits for its logits processing blocks those after it.
  while (!executor_.awaits_logits_processing() &&
         executor_.steps_in_flight() < executor_.limits().steps_in_flight) {
    const std::optional<Step> next = [&] {
      const NvtxRange range("schedule");
      return scheduler_.schedule();
    }();
    if (!next) break;
    link_.submit(*next);
  }
  if (executor_.steps_in_flight() > 0) return retire_oldest();
  if (!idle()) throw Error("the scheduler has unfinished sequences, but no step to run");
  return {};
}

std::vector<SequenceUpdate> Engine::retire_oldest() {
  const std::span<const RowResult> results = link_.collect();
  const NvtxRange range("retire");
  std::vector<SequenceUpdate> updates = scheduler_.retire(results);
  // The newest step's sampling may be waiting for the tokens just retired, which its penalties or grammar
  // masks depend on.
  if (!executor_.awaits_logits_processing()) return updates;
  if (const std::optional<LogitsProcessing> logits_processing = scheduler_.logits_processing())
    link_.process_logits(*logits_processing);
  return updates;
}

void Engine::shut_down() {
  while (executor_.steps_in_flight() > 0) retire_oldest();
  link_.close();
}

}  // namespace infer_dist::engine
