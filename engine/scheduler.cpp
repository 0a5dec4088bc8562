#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/range.h"

namespace infer_dist {

Scheduler::Scheduler(const EngineLimits& limits, ConstraintCompiler* compiler)
    : limits_(limits),
      compiler_(compiler),
      slots_(limits.max_sequences),
      cache_(limits),
      forecast_(limits),
      waiting_(limits) {}

void Scheduler::add(SequenceId id, SequenceRequest request) {
  auto sequence = std::make_unique<Sequence>(id, std::move(request), limits_, compiler_);
  if (!unfinished_.emplace(id, sequence.get()).second) throw Error("sequence {} was added twice", id);
  cache_.find(sequence->reusable_tokens(), sequence->chain);
  waiting_.insert(waiting_.size(), std::move(sequence));
}

void Scheduler::cancel(SequenceId id) {
  const auto found = unfinished_.find(id);
  if (found == unfinished_.end()) return;
  Sequence* sequence = found->second;
  any_cancelled_ = true;
  finish(*sequence);
  if (sequence->slot < 0) {
    waiting_.erase(*sequence);
  } else if (sequence->steps_in_flight == 0) {
    release(*sequence);
    std::erase_if(running_, [&](const auto& other) { return other.get() == sequence; });
  }
}

std::optional<Step> Scheduler::schedule() {
  if (!make_room()) return std::nullopt;
  cache_.begin_step();
  edits_left_ = limits_.max_logit_edits();
  Step step;
  std::vector<Share> shares;
  continue_running(step, shares);
  admit(step, shares);
  if (shares.empty()) return std::nullopt;
  flights_.push_back(std::move(shares));
  step.steering = steering();
  return step;
}

std::optional<Steering> Scheduler::steering() {
  const auto is_steered = [](const Share& share) {
    return share.samples && share.sequence->steering && share.sequence->active();
  };
  int64_t rows = 0;
  for (const Share& share : flights_.back()) {
    if (is_steered(share) && share.sequence->awaited > 1 && share.sequence->steering->follows_tokens())
      return std::nullopt;
    rows += share.rows();
  }
  SteeringBuilder builder(rows, limits_);
  int64_t end = 0;
  for (const Share& share : flights_.back()) {
    end += share.rows();
    if (is_steered(share)) builder.add(end - 1, *share.sequence->steering);
  }
  return std::move(builder).finish();
}

// In a pipeline only the last stage has a sampled token in its slot, so the sequence waits until the host has
// it. The stages are kept busy by other steps, among which the decoding sequences are shared evenly.
void Scheduler::continue_running(Step& step, std::vector<Share>& shares) {
  int64_t decodes_left = ceil_div(std::ssize(running_), limits_.stages);
  for (const auto& sequence : running_) {
    const int32_t outstanding = sequence->target() - sequence->cached;
    if (!sequence->active() || outstanding <= 0 || !has_room(step)) continue;
    if (limits_.stages > 1 && (sequence->awaited > 0 || (outstanding == 1 && decodes_left-- <= 0))) continue;
    if (reserve_edits(*sequence)) extend(*sequence, step, shares);
  }
}

// Pages for all of a prompt are taken with its first chunk, so that no later chunk can be stranded. A window
// takes them a chunk at a time, as it gives others back.
int64_t Scheduler::missing_pages(const Sequence& sequence, int32_t group) const {
  int64_t end = sequence.target();
  if (limits_.windows()[group] > 0)
    end = std::min(end, sequence.next_position(limits_.page_size) + limits_.max_tokens);
  return ceil_div(end, limits_.page_size) - std::ssize(sequence.chain.groups.at(group).pages);
}

int64_t Scheduler::missing_pages(const Sequence& sequence) const {
  int64_t missing = 0;
  for (int32_t group = 0; group < limits_.cache_groups && sequence.active(); ++group)
    missing += missing_pages(sequence, group);
  return missing;
}

// Sees to it that every running sequence can have its next token. False if that has to wait.
bool Scheduler::make_room() {
  int64_t needed = 0;
  for (const auto& sequence : running_) needed += missing_pages(*sequence);
  while (needed > free_pages()) {
    // A step in flight may free pages, and until it retires no sequence in it can give up its own.
    if (!flights_.empty()) return false;
    Sequence& newest = *running_.back();
    needed -= missing_pages(newest);
    release(newest);
    waiting_.insert(0, std::move(running_.back()));
    running_.pop_back();
    ++preemptions_;
  }
  return true;
}

CacheOutlook Scheduler::outlook(const Sequence& sequence) const {
  int64_t output = sequence.request.max_tokens;
  if (any_cancelled_ || !sequence.request.stop_token_ids.empty()) {
    // It may stop early: expect the usual length or, once past that, half as much again as it has.
    output = std::min<int64_t>(output, std::max(typical_output_, 1.5 * sequence.generated()) + 1);
  }
  const int64_t growth = sequence.active() ? output - sequence.generated() : 0;
  const int64_t outstanding = sequence.length() - sequence.next_position(limits_.page_size);
  return {
      sequence.length(), growth, &sequence.chain.groups[0].pages, 0,
      std::min(outstanding, int64_t{limits_.steps_in_flight} * limits_.max_tokens) + limits_.steps_in_flight};
}

void Scheduler::reset_forecast() {
  std::vector<CacheOutlook> outlooks;
  outlooks.reserve(running_.size());
  for (const auto& sequence : running_)
    outlooks.emplace_back(outlook(*sequence)).shared_pages = cache_.shared_pages(sequence->chain);
  forecast_.reset(std::move(outlooks));
}

// A sequence whose prefix this very step computes stays in the queue until the next. Those behind it may
// pass, but must leave it a slot and its place in the forecast.
void Scheduler::admit(Step& step, std::vector<Share>& shares) {
  int64_t passed = 0;
  int64_t reused_pages = 0;
  for (bool first = true; passed < std::min(waiting_.size(), slots_.available()) && has_room(step);
       first = false) {
    Sequence& next = waiting_[passed];
    const bool ready = cache_.find(next.reusable_tokens(), next.chain);
    waiting_.reweigh(next);
    reused_pages += next.chain.published;
    if (missing_pages(next) + cache_.idle_pages(next.chain) > free_pages() ||
        reused_pages > limits_.max_reused_pages())
      return;
    if (first) reset_forecast();
    forecast_.add(outlook(next));
    if (!running_.empty() && forecast_.peak_pages() > limits_.pages) return;
    if (!ready) {
      ++passed;
      continue;
    }

    if (!reserve_edits(next)) return;
    cache_.hold(next.chain);
    next.cached = next.reused = next.chain.published * limits_.page_size;
    next.slot = slots_.take();
    running_.push_back(waiting_.take(passed));
    extend(next, step, shares);
  }
}

bool Scheduler::has_room(const Step& step) const {
  return std::ssize(step.token_ids) < limits_.max_tokens && std::ssize(step.rows) < limits_.max_logit_rows;
}

// False if the step may have no room for the edits of the sequence's logits.
bool Scheduler::reserve_edits(const Sequence& sequence) {
  if (!sequence.steering) return true;
  const int64_t most =
      std::min<int64_t>(std::ssize(sequence.steering->edits()) + sequence.awaited, limits_.vocabulary_size);
  if (most > edits_left_) return false;
  edits_left_ -= most;
  return true;
}

// Gives the sequence as many of its outstanding tokens as the step has room for.
void Scheduler::extend(Sequence& sequence, Step& step, std::vector<Share>& shares) {
  const std::span groups = std::span(sequence.chain.groups).first(limits_.cache_groups);
  for (int32_t group = 0; group < limits_.cache_groups; ++group) {
    for (int64_t missing = missing_pages(sequence, group); missing > 0; --missing) cache_.grow(groups[group]);
  }

  const auto first_token = static_cast<int32_t>(step.token_ids.size());
  const int32_t start = sequence.cached;
  Share share{&sequence, 0, 0, false};
  for (; sequence.cached < sequence.target() && has_room(step); ++sequence.cached) {
    const int32_t position = sequence.cached;
    StepRow row{.token_index = static_cast<int32_t>(step.token_ids.size()),
                .slot = sequence.slot,
                .top_logprobs = sequence.request.top_logprobs.value_or(-1),
                .sampling = sequence.request.sampling};
    step.token_ids.push_back(position < std::ssize(sequence.tokens) ? sequence.tokens[position]
                                                                    : token_in_slot);
    if (position + 1 == sequence.length()) {
      share.samples = true;
      step.rows.push_back(row);
    } else if (position + 1 == sequence.next_score && sequence.next_score < sequence.prompt_length) {
      row.scored_token = sequence.tokens[sequence.next_score++];
      ++share.scored_rows;
      step.rows.push_back(row);
    }
  }

  const auto pages = static_cast<int32_t>(ceil_div(sequence.cached, limits_.page_size));
  step.sequences.push_back({.slot = sequence.slot,
                            .first_token = first_token,
                            .token_count = sequence.cached - start,
                            .start = start,
                            .continues = start > sequence.reused ? 1 : 0,
                            .first_page = sequence.mapped_pages,
                            .page_count = pages - sequence.mapped_pages,
                            .first_new_page = static_cast<int32_t>(step.new_pages.size() / groups.size()),
                            .long_context = sequence.chain.long_context ? 1 : 0});
  for (; sequence.mapped_pages < pages; ++sequence.mapped_pages) {
    // Kernels may fetch keys before a window, which they ignore, so those entries name a page too.
    for (const GroupPages& group : groups)
      step.new_pages.push_back(std::max(group.pages[sequence.mapped_pages], 0));
  }
  cache_.publish(sequence.publishable_tokens(), sequence.chain);
  sequence.awaited_scores += share.scored_rows;
  sequence.awaited += share.samples ? 1 : 0;
  ++sequence.steps_in_flight;
  share.end = sequence.cached;
  shares.push_back(share);
}

std::vector<SequenceUpdate> Scheduler::retire(std::span<const RowResult> results) {
  std::vector<SequenceUpdate> updates;
  for (const Share& share : flights_.front()) {
    const int32_t rows = share.rows();
    --share.sequence->steps_in_flight;
    if (rows > 0 && share.sequence->active()) {
      if (auto update = take_results(share, results.first(rows))) updates.push_back(std::move(*update));
    }
    cache_.slide(share.sequence->chain, share.end);
    results = results.subspan(rows);
  }
  flights_.pop_front();

  int64_t restarted = 0;
  for (auto& sequence : running_) {
    if (sequence->active() || sequence->steps_in_flight > 0) continue;
    release(*sequence);
    if (!sequence->finished) waiting_.insert(restarted++, std::move(sequence));
    sequence = nullptr;
  }
  std::erase(running_, nullptr);
  return updates;
}

// Zero times NaN is NaN, so in a kernel's tile one token can spoil the K and V of those before it. Pages from
// the prefix cache may thus be at fault, and only a sequence that computed all of its own has failed.
std::optional<SequenceUpdate> Scheduler::take_non_finite(Sequence& sequence) {
  cache_.withdraw(sequence.chain);
  if (sequence.reused > 0) {
    sequence.spoiled = true;
    sequence.shares_pages = false;
    return std::nullopt;
  }
  finish(sequence);
  return SequenceUpdate{.id = sequence.id, .finish = FinishReason::non_finite_logits};
}

std::optional<SequenceUpdate> Scheduler::take_results(const Share& share,
                                                      std::span<const RowResult> results) {
  Sequence& sequence = *share.sequence;
  const SequenceRequest& request = sequence.request;
  const int32_t top = std::min(request.top_logprobs.value_or(0), limits_.vocabulary_size);
  SequenceUpdate update{.id = sequence.id};
  for (const RowResult& result : results) {
    if (result.chosen.token == RowResult::non_finite) return take_non_finite(sequence);
    (std::ssize(update.prompt_scores) < share.scored_rows ? update.prompt_scores : update.tokens)
        .push_back({result.chosen.token,
                    request.top_logprobs ? result.chosen.logprob : 0,
                    {result.top, result.top + top}});
  }

  if (!std::exchange(sequence.reported, true)) update.cached_tokens = sequence.reused;
  sequence.awaited_scores -= share.scored_rows;
  if (share.samples) {
    --sequence.awaited;
    sequence.tokens.push_back(update.tokens[0].token);
  }
  if (share.samples && sequence.steering && !sequence.steering->take(sequence.tokens.back())) {
    update = {.id = sequence.id, .finish = FinishReason::no_token_allowed};
  } else if (share.samples && std::ranges::count(request.stop_token_ids, sequence.tokens.back()) > 0) {
    update.finish = FinishReason::stop_token;
  } else if (sequence.steps_in_flight == 0 && sequence.cached == sequence.target()) {
    update.finish = FinishReason::length;
  }
  if (update.finish) finish(sequence);
  return update;
}

void Scheduler::finish(Sequence& sequence) {
  if (sequence.generated() > 0) typical_output_ += (sequence.generated() - typical_output_) / 32;
  sequence.finished = true;
  unfinished_.erase(sequence.id);
}

void Scheduler::release(Sequence& sequence) {
  cache_.publish(sequence.publishable_tokens(), sequence.chain);
  cache_.release(sequence.chain);
  slots_.give_back(sequence.slot);
  sequence.rewind();
}

}  // namespace infer_dist
