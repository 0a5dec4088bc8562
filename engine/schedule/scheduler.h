#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "engine/cache/index_pool.h"
#include "engine/cache/page_forecast.h"
#include "engine/cache/prefix_cache.h"
#include "engine/execute/step.h"
#include "engine/plan/limits.h"
#include "engine/schedule/prefill_pacer.h"
#include "engine/schedule/scheduled_chunk.h"
#include "engine/schedule/waiting_queue.h"
#include "engine/speculate/speculation.h"

namespace infer_dist {

// Decides what each step holds, first come first served, and knows no device. Running sequences go on
// first; prompts fill what is left of a step, in chunks, from where the prefix cache leaves off. When the
// pages run out, the newest sequences give up theirs and start again later.
class Scheduler {
 public:
  explicit Scheduler(const EngineLimits& limits, ConstraintCompiler* compiler = nullptr,
                     Speculation* speculation = nullptr);

  QueueRoom room() const { return waiting_.room(); }
  // As in Generator.
  bool wants_more() const { return room().any(); }
  void add(SequenceId id, SequenceRequest request);
  void cancel(SequenceId id);
  bool idle() const { return unfinished_.empty(); }

  // The next step, planned without the results of those in flight. Empty when there is no work, or when
  // those have to retire first.
  std::optional<Step> schedule();
  // Of the newest step in flight. Unset while that depends on the results of others.
  std::optional<LogitsProcessing> logits_processing() {
    return logits_processing_of(flights_.back(), limits_);
  }
  // Takes the results of the oldest step in flight, one for each of its rows.
  std::vector<SequenceUpdate> retire(std::span<const RowResult> results);

  int64_t steps_in_flight() const { return std::ssize(flights_); }
  // Those that no sequence holds, cached or not.
  int64_t free_pages() const { return cache_.available_pages(); }
  int64_t preemptions() const { return preemptions_; }

 private:
  int64_t missing_pages(const Sequence& sequence, int32_t group) const;
  int64_t missing_pages(const Sequence& sequence) const;
  bool make_room();
  std::vector<Sequence*> ready_sequences() const;
  void add_drafts(std::span<Sequence* const> sequences);
  void continue_running(Step& step, std::vector<ScheduledChunk>& shares);
  void admit(Step& step, std::vector<ScheduledChunk>& shares);
  void set_pace(Sequence& sequence) const;
  void reset_forecast();
  int64_t expected_growth(const Sequence& sequence) const;
  PageDemand outlook(const Sequence& sequence) const;
  bool has_room(const Step& step) const;
  bool has_room(const Step& step, const Sequence& sequence) const;
  bool reserve_edits(Sequence& sequence);
  void extend(Sequence& sequence, Step& step, std::vector<ScheduledChunk>& shares);
  std::optional<SequenceUpdate> take_non_finite(const ScheduledChunk& share);
  std::optional<SequenceUpdate> take_results(ScheduledChunk& share, std::span<const RowResult> results);
  void finish(Sequence& sequence);
  void release(Sequence& sequence);

  EngineLimits limits_;
  ConstraintCompiler* compiler_;
  Speculation* speculation_;
  IndexPool slots_;
  PrefixCache cache_;
  PageForecast forecast_;
  PrefillPacer pace_;
  MaskInterner masks_;
  double typical_output_ = 128;  // a moving mean over sequences that have finished
  bool any_cancelled_ = false;
  int64_t preemptions_ = 0;
  int64_t edits_left_ = 0;  // in the step that is being planned

  WaitingQueue waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;  // oldest first; inactive ones stay while in flight
  std::unordered_map<SequenceId, Sequence*> unfinished_;
  std::deque<std::vector<ScheduledChunk>> flights_;
};

}  // namespace infer_dist
