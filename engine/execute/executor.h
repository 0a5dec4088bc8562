#pragma once

#include <optional>
#include <span>

#include "core/program/program.h"
#include "engine/execute/step_packer.h"
#include "engine/plan/buckets.h"
#include "engine/plan/rank_plan.h"

namespace infer_dist::engine {

enum class Execution {
  exact,   // every kernel is launched, at the step's own sizes
  eager,   // every kernel is launched, with the sizes padded to a bucket
  replay,  // padded too, and replayed from a captured graph if the bucket has one
};

// Runs steps on one rank's device. A replayed step is one upload, one graph launch and one download, and the
// host waits for none of them until `collect`. Logits processing adds a second upload and launch. All ranks
// of a replica must be given the same steps. The plan, the backend and the communicators must outlive the
// executor.
class Executor {
 public:
  // Allocates the rank's memory. `collectives` is optional memory for the collectives' arena, such as an NCCL
  // window; see Program.
  Executor(const RankPlan& plan, Backend& backend, Execution execution, Buffer collectives = {});

  // Where the weights go. They must be loaded before the first step is submitted.
  std::vector<WeightTarget> weight_targets() const { return program_.weight_targets(); }
  // Binds the kernels and captures the graphs. All ranks call it together.
  void start(const Groups& groups);

  // A step whose logits processing is not known yet stops before sampling. The next call must then be
  // `process_logits`, which launches that step's sampling.
  void submit(const Step& step);
  void process_logits(const LogitsProcessing& logits_processing);
  bool awaits_logits_processing() const { return held_.has_value(); }

  // Waits for the oldest step in flight, and gives a result for each of its logit rows. The results stay
  // valid until the next submission. In a pipeline, they are empty on all stages but the last.
  std::span<const RowResult> collect();

  // `watcher` is called with each step that is submitted from now on.
  void watch(std::function<void(const Step&)> watcher) { watcher_ = std::move(watcher); }

  // For the profiler, while no step is in flight. `upload_only` uploads a step without launching it, and
  // gives the bucket that `submit` would use. `run_step` launches the forward pass and sampling, as often as
  // the caller likes.
  BucketSet::Choice upload_only(const Step& step);
  void run_step(const Bucket& bucket, const Program::Observer& observer = {});
  const Program& program() const { return program_; }

  // Whether a step is done when `submit` returns, as on the CPU.
  bool is_synchronous() const { return execution_ == Execution::exact; }
  int64_t steps_in_flight() const { return submitted_ - collected_; }
  const EngineLimits& limits() const { return limits_; }
  int64_t captured_graphs() const { return std::ssize(replays_); }
  int64_t replayed_steps() const { return replayed_steps_; }
  int64_t steps() const { return submitted_; }

 private:
  // The pinned host buffers of one step in flight.
  struct Flight {
    Buffer step;
    Buffer logits_processing;  // the step's final StepCounts, and then its logits processing
    Buffer results;
    int64_t rows = 0;
    std::unique_ptr<Event> done;
  };

  // A step whose forward pass has been launched, and whose sampling waits for its logits processing.
  struct Held {
    BucketSet::Choice choice;
    std::vector<StepRow> rows;
  };

  // The captured graphs of one bucket.
  struct Replay {
    std::function<void()> step;
    std::function<void()> processed_sampling;  // empty on a stage that does not sample
  };

  Flight& next_flight() { return flights_[submitted_ % std::ssize(flights_)]; }
  BucketSet::Choice upload(const Step& step, bool sample);
  // The returned Launch points into `input_addresses_`, so it is valid only until the next call.
  Launch launch_of(const Bucket& bucket);
  void run_section(const char* section, const Bucket& bucket);
  void run_processed_sampling(const Bucket& bucket);
  void run_empty(const Bucket& bucket);
  void finish_step(std::span<const StepRow> rows, const Bucket& bucket,
                   const LogitsProcessing& logits_processing);

  const RankPlan& plan_;
  EngineLimits limits_;
  Backend& backend_;
  Execution execution_;
  BucketSet buckets_;
  StepPacker packer_;
  Program program_;
  const void* device_results_;  // null on a stage that does not sample
  Buffer device_step_;
  Buffer device_logits_processing_;
  std::vector<void*> input_addresses_;
  std::vector<Flight> flights_;  // a ring buffer
  int64_t submitted_ = 0;
  int64_t collected_ = 0;
  int64_t replayed_steps_ = 0;
  std::optional<Held> held_;
  std::vector<Replay> replays_;  // in the order of BucketSet::replayed; destroyed before the program's memory
  std::function<void(const Step&)> watcher_;
};

}  // namespace infer_dist::engine
