#pragma once

#include "engine/executor.h"
#include "engine/generator.h"
#include "engine/scheduler.h"

namespace infer_dist {

// The first rank of a replica: it schedules each step, tells the other ranks, and runs its own part.
class Engine final : public Generator {
 public:
  // `replica` works on host memory. Its other ranks call `follow_engine`.
  Engine(Executor& executor, Communicator& replica);

  GeneratorLimits limits() const override;
  bool wants_more() const override { return scheduler_.wants_more(); }
  void add(SequenceId id, SequenceRequest request) override { scheduler_.add(id, std::move(request)); }
  void cancel(SequenceId id) override { scheduler_.cancel(id); }
  bool idle() const override { return scheduler_.idle(); }
  std::vector<SequenceUpdate> step() override;

  // Lets the other ranks return, and waits for the steps in flight. Unfinished sequences are dropped.
  void shut_down();

  const Scheduler& scheduler() const { return scheduler_; }

 private:
  Executor& executor_;
  Communicator& replica_;
  Scheduler scheduler_;
};

// Runs the first rank's steps until it shuts down.
void follow_engine(Executor& executor, Communicator& replica);

}  // namespace infer_dist
