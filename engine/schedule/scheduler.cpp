#include "engine/schedule/scheduler.h"

#include <memory>
#include <utility>

#include "core/base/error.h"
#include "engine/schedule/drafts.h"
#include "engine/schedule/preemption.h"
#include "engine/schedule/step_builder.h"
#include "engine/schedule/step_logits.h"

namespace infer_dist::engine {

Scheduler::Scheduler(const EngineLimits& limits, ConstraintCompiler* compiler, Speculation* speculation)
    : limits_(limits), compiler_(compiler), speculation_(speculation) {}

std::optional<Step> Scheduler::schedule() {
  const bool speculating = speculation_ != nullptr;
  // Do not plan ahead of a step that verifies drafts. Its sequences cannot go on until it retires, and a
  // separate step for the other sequences would read all the weights once more. A pipeline is exempt, since
  // it has other micro-batches to run meanwhile.
  if (speculating && limits_.stages == 1 && !in_flight_.empty() && verifies_drafts(in_flight_.back()))
    return std::nullopt;

  if (spare_pages(running_, cache_) < 0) {
    if (!in_flight_.empty()) return std::nullopt;  // those steps may free pages when they retire
    preemptions_ += preempt_newest(running_, waiting_, cache_);
  }

  std::vector<StepCandidate> candidates = running_.ready(limits_.stages);
  if (speculating) {
    speculation_->propose(candidates, lengths_);
    trim_drafts(candidates, spare_pages(running_, cache_), cache_);
  }

  cache_.begin_step();
  // Pacing needs each sequence's lifetime in steps, which drafts shorten by an unknown factor.
  pacer_.begin_step(!waiting_.empty() && !speculating);
  StepBuilder builder(limits_, cache_, pacer_, std::ssize(candidates));
  for (auto& [sequence, drafts] : candidates) {
    if (builder.has_room_for(*sequence)) builder.add(*sequence, std::move(drafts));
  }
  admission_.admit(waiting_, running_, builder);
  if (builder.empty()) return std::nullopt;

  ScheduledStep scheduled = std::move(builder).finish();
  in_flight_.push_back(std::move(scheduled.chunks));
  scheduled.step.logits_processing = logits_processing();
  return std::move(scheduled.step);
}

std::optional<LogitsProcessing> Scheduler::logits_processing() const {
  return gather_logits_processing(in_flight_.back(), limits_);
}

std::vector<SequenceUpdate> Scheduler::retire(std::span<const RowResult> results) {
  std::vector<SequenceUpdate> updates;
  updates.reserve(in_flight_.front().size());
  for (const ScheduledChunk& chunk : in_flight_.front()) {
    if (std::optional<SequenceUpdate> update = outputs_.retire(chunk, results.first(chunk.rows()))) {
      if (update->finish) finish(*chunk.sequence);
      updates.push_back(std::move(*update));
    }
    results = results.subspan(chunk.rows());
  }
  in_flight_.pop_front();
  release_stopped(running_, waiting_, cache_);
  return updates;
}

void Scheduler::add(SequenceId id, SequenceRequest request) {
  request.allowed_tokens = masks_.intern(std::move(request.allowed_tokens));
  auto sequence = std::make_unique<Sequence>(id, std::move(request), limits_, compiler_);
  if (!unfinished_.emplace(id, sequence.get()).second) throw Error("sequence {} was added twice", id);
  cache_.match_prefix(*sequence);  // so that the queue counts only its uncached tokens
  waiting_.insert(waiting_.size(), std::move(sequence));
}

void Scheduler::cancel(SequenceId id) {
  const auto found = unfinished_.find(id);
  if (found == unfinished_.end()) return;
  Sequence& sequence = *found->second;
  const bool was_waiting = sequence.waiting();
  lengths_.record_cancellation();
  finish(sequence);
  if (was_waiting) {
    waiting_.erase(sequence);
  } else if (sequence.steps_in_flight() == 0) {
    release_stopped(running_, waiting_, cache_);
  }
}

void Scheduler::finish(Sequence& sequence) {
  lengths_.record_finished(sequence);
  sequence.finish();
  unfinished_.erase(sequence.id());
}

}  // namespace infer_dist::engine
