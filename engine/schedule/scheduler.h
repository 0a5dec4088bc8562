#pragma once

#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"
#include "engine/schedule/admission.h"
#include "engine/schedule/output_processor.h"
#include "engine/schedule/token_filter.h"
#include "engine/speculate/speculation.h"

namespace infer_dist::engine {

// Plans the steps of one replica: continuous batching with chunked prefill, first come first served. Running
// sequences go first, and new prompts fill what is left of a step. docs/scheduling.md explains the policies.
//
// The scheduler knows no device and reads no clock, so the same calls always give the same steps. It plans
// ahead: `schedule` may be called again before the earlier steps have retired.
class Scheduler {
 public:
  // `compiler` is needed for requests with a grammar, and `speculation` turns on speculative decoding. Both
  // must outlive the scheduler.
  explicit Scheduler(const EngineLimits& limits, ConstraintCompiler* compiler = nullptr,
                     Speculation* speculation = nullptr);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // These four work as Generator's do.
  bool wants_more() const { return room().any(); }
  void add(SequenceId id, SequenceRequest request);
  void cancel(SequenceId id);
  bool idle() const { return unfinished_.empty(); }

  // Plans the next step. Returns nothing if there is no work, or if a step in flight has to retire first.
  std::optional<Step> schedule();
  // The logits processing of the newest step in flight, for a step that `schedule` returned without it.
  // Returns nothing while it still depends on a token that an earlier step is sampling.
  std::optional<LogitsProcessing> logits_processing() const;
  // Takes the results of the oldest step in flight, one for each of its logit rows.
  std::vector<SequenceUpdate> retire(std::span<const RowResult> results);

  QueueRoom room() const { return waiting_.room(); }
  int64_t steps_in_flight() const { return std::ssize(in_flight_); }
  // Pages that no sequence holds, including cached ones that can be evicted.
  int64_t free_pages() const { return cache_.free_pages(); }
  int64_t preemptions() const { return preemptions_; }

 private:
  void finish(Sequence& sequence);

  EngineLimits limits_;
  ConstraintCompiler* compiler_;
  Speculation* speculation_;

  KvCacheManager cache_{limits_};
  PrefillPacer pacer_{limits_};
  LengthPredictor lengths_;
  Admission admission_{limits_, cache_, pacer_, lengths_};
  OutputProcessor outputs_{limits_, cache_, speculation_};
  MaskInterner masks_;

  // Each sequence is owned by one of the two queues.
  WaitingQueue waiting_{limits_};
  RunningQueue running_;
  std::unordered_map<SequenceId, Sequence*> unfinished_;
  std::deque<std::vector<ScheduledChunk>> in_flight_;  // by step, oldest first
  int64_t preemptions_ = 0;
};

}  // namespace infer_dist::engine
