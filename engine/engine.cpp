#include "engine/engine.h"

#include "core/nvtx_range.h"
#include "dist/agreement.h"

// A step travels as its serialised bytes. No bytes at all end the job.

namespace infer_dist {

Engine::Engine(Executor& executor, Communicator& replica)
    : executor_(executor), replica_(replica), scheduler_(executor.limits()) {}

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
    if (replica_.size() > 1) broadcast_text(replica_, serialize(*next), 0);
    executor_.submit(*next);
  }
  if (executor_.steps_in_flight() > 0) {
    const std::span<const RowResult> results = executor_.collect();
    const NvtxRange range("retire");
    return scheduler_.retire(results);
  }
  if (!idle()) throw Error("the scheduler has unfinished sequences, but no step to run");
  return {};
}

void Engine::shut_down() {
  broadcast_text(replica_, "", 0);
  while (executor_.steps_in_flight() > 0) scheduler_.retire(executor_.collect());
}

void follow_engine(Executor& executor, Communicator& replica) {
  for (std::string bytes; !(bytes = broadcast_text(replica, "", 0)).empty();) {
    if (executor.steps_in_flight() == executor.limits().steps_in_flight) executor.collect();
    executor.submit(deserialize_step(bytes));
  }
  while (executor.steps_in_flight() > 0) executor.collect();
}

}  // namespace infer_dist
