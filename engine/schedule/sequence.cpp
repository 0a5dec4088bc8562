#include "engine/schedule/sequence.h"

#include <utility>

#include "core/base/error.h"
#include "engine/schedule/request_check.h"

namespace infer_dist::engine {

Sequence::Sequence(SequenceId id, SequenceRequest request, const EngineLimits& limits,
                   ConstraintCompiler* compiler)
    : id_(id),
      short_context_(limits.short_context > 0 ? limits.short_context : INT32_MAX),
      prefix_caching_(limits.prefix_caching),
      request_(std::move(request)) {
  if (const char* error = request_error(request_, limits)) throw Error("a sequence {}", error);
  if (LogitsProcessor::is_needed(request_))
    logits_processor_ = std::make_unique<LogitsProcessor>(request_, limits, compiler);
  tokens_ = std::move(request_.prompt);
  prompt_length_ = length();
  next_scored_ = request_.score_from.value_or(prompt_length_);
  long_context_ = length() > short_context_;
}

std::span<const int32_t> Sequence::reusable_tokens() const {
  if (isolated_ || !prefix_caching_) return {};
  // A token is scored or sampled from the logits of the token before it.
  const int32_t next_result = next_scored_ < prompt_length_ ? next_scored_ : compute_target();
  return tokens().first(next_result - 1);
}

void Sequence::start(int32_t slot, double pacing_cost) {
  status_ = Status::running;
  slot_ = slot;
  pacing_cost_ = pacing_cost;
}

void Sequence::on_scheduled(const ScheduledChunk& chunk) {
  computed_ = chunk.end;
  next_scored_ += chunk.scored_rows;
  pending_scores_ += chunk.scored_rows;
  pending_tokens_ += chunk.samples ? 1 : 0;
  slot_is_current_ = chunk.drafts.empty();
  ++steps_in_flight_;
}

void Sequence::on_results(const ScheduledChunk& chunk) {
  pending_scores_ -= chunk.scored_rows;
  pending_tokens_ -= chunk.samples ? 1 : 0;
  has_had_results_ = true;
}

bool Sequence::append(int32_t token) {
  tokens_.push_back(token);
  return !logits_processor_ || logits_processor_->advance(token);
}

void Sequence::restart_isolated() {
  status_ = Status::restarting;
  isolated_ = true;
}

void Sequence::rewind() {
  if (!finished()) status_ = Status::waiting;
  next_scored_ -= pending_scores_;  // their results were dropped, so they are scored again
  pending_tokens_ = pending_scores_ = computed_ = prefix_hit_ = 0;
  long_context_ = length() > short_context_;
  slot_ = -1;
  slot_is_current_ = false;
}

}  // namespace infer_dist::engine
