#pragma once

#include "engine/execute/replica_link.h"
#include "engine/generator.h"
#include "engine/schedule/scheduler.h"

namespace infer_dist::engine {

// The Generator of one replica. It lives on the replica's first rank, where it schedules each step, sends it
// to the other ranks, and runs this rank's part of it.
class Engine final : public Generator {
 public:
  // The other ranks of `replica` must call `follow_engine`. `compiler` is needed for requests with a grammar,
  // and `speculation` turns on speculative decoding.
  Engine(Executor& executor, dist::HostGroup& replica, ConstraintCompiler* compiler = nullptr,
         Speculation* speculation = nullptr);

  GeneratorLimits limits() const override;
  bool wants_more() const override { return scheduler_.wants_more(); }
  void submit(SequenceId id, SequenceRequest request) override { scheduler_.add(id, std::move(request)); }
  void cancel(SequenceId id) override { scheduler_.cancel(id); }
  bool idle() const override { return scheduler_.idle(); }
  int64_t held_pages() const override { return executor_.limits().pages - scheduler_.free_pages(); }
  std::vector<SequenceUpdate> poll() override;

  // Waits for the steps in flight, and lets the other ranks return. Unfinished sequences are dropped.
  void shut_down();

  const Scheduler& scheduler() const { return scheduler_; }

 private:
  std::vector<SequenceUpdate> retire_oldest();

  Executor& executor_;
  ReplicaLink link_;
  Scheduler scheduler_;
};

}  // namespace infer_dist::engine
