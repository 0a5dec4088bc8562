#pragma once

#include <optional>
#include <span>

#include "core/program/program.h"
#include "engine/execute/step_packer.h"
#include "engine/plan/buckets.h"
#include "engine/plan/rank_plan.h"

namespace infer_dist {

enum class Execution {
  exact,   // each kernel is launched, at the step's own sizes
  eager,   // the same, padded to buckets
  replay,  // padded, and from captured graphs where the bucket has one
};

// Runs steps on one rank's device. A replayed step is one upload, one launch and one download, and the
// host waits for none of them before `collect`. A processed one has a second upload and launch. The ranks of
// a group must be given the same steps. The plan, backend and communicators must outlive it.
class Executor {
 public:
  // Allocates the rank's memory, but for the collectives' arena if that is given.
  Executor(const RankPlan& plan, Backend& backend, Execution execution, Buffer collectives = {});

  // To be filled before `start`.
  std::vector<WeightTarget> weight_targets() const { return program_.weight_targets(); }
  // Binds the kernels and captures the graphs, on all ranks together.
  void start(const Groups& groups);

  // A step that lacks its logits processing ends before sampling, and `process_logits` must be the next
  // submission.
  void submit(const Step& step);
  void process_logits(const LogitsProcessing& logits_processing);
  bool awaits_logits_processing() const { return held_.has_value(); }

  // Waits for the oldest step. Its results, one for each row, last until the next submission. Only the
  // last stage of a pipeline has any.
  std::span<const RowResult> collect();

  // `watcher` is shown each step that is submitted from now on.
  void watch(std::function<void(const Step&)> watcher) { watcher_ = std::move(watcher); }

  // For a profiler, while no step is in flight: uploads `step`, and leaves it to the caller to run the
  // program.
  struct Rehearsal {
    Launch launch;
    bool replayed = false;  // whether `submit` would replay a graph
  };
  Rehearsal rehearse(const Step& step);
  Program& program() { return program_; }

  // Whether a step is done when `submit` returns, as on the CPU.
  bool finishes_at_once() const { return execution_ == Execution::exact; }
  int64_t steps_in_flight() const { return submitted_ - collected_; }
  const EngineLimits& limits() const { return limits_; }
  int64_t captured_graphs() const { return std::ssize(replays_); }
  int64_t replayed_steps() const { return replayed_steps_; }
  int64_t steps() const { return submitted_; }

 private:
  struct Flight {
    // Staging memory.
    Buffer step;
    Buffer logits_processing;  // the step's final counts, and then its logits_processing
    Buffer results;
    int64_t rows = 0;
    std::unique_ptr<Event> done;
  };

  // A step whose forward pass has been launched.
  struct Held {
    BucketSet::Choice choice;
    std::vector<StepRow> rows;
  };

  // Of a bucket. They are destroyed before the arenas.
  struct Replay {
    std::function<void()> step;
    std::function<void()> processed_sampling;  // empty on a stage that does not sample
  };

  Flight& next_flight() { return flights_[submitted_ % std::ssize(flights_)]; }
  BucketSet::Choice upload(const Step& step, bool sample);
  Launch launch_of(const Bucket& bucket);
  void run_processed_sampling(const Bucket& bucket);
  void run_empty(const Bucket& bucket);
  void finish_step(std::span<const StepRow> rows, const Bucket& bucket,
                   const LogitsProcessing& logits_processing);

  EngineLimits limits_;
  Backend& backend_;
  Execution execution_;
  BucketSet buckets_;
  StepPacker packer_;
  Program program_;
  const void* device_results_;  // null on a stage that does not sample
  Buffer device_step_;
  Buffer device_logits_processing_;
  std::vector<Flight> flights_;  // a ring
  int64_t submitted_ = 0;
  int64_t collected_ = 0;
  int64_t replayed_steps_ = 0;
  std::optional<Held> held_;
  std::vector<Replay> replays_;  // as BucketSet::replayed
  std::function<void(const Step&)> watcher_;
};

}  // namespace infer_dist
