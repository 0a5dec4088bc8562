#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/base/range.h"

namespace infer_dist {

Scheduler::Scheduler(const EngineLimits& limits, ConstraintCompiler* compiler, Speculation* speculation)
    : limits_(limits),
      compiler_(compiler),
      speculation_(speculation),
      slots_(limits.max_sequences),
      cache_(limits),
      forecast_(limits),
      pace_(limits),
      waiting_(limits) {}

void Scheduler::add(SequenceId id, SequenceRequest request) {
  request.allowed_tokens = masks_.intern(std::move(request.allowed_tokens));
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
  // Nobody knows where a sequence with drafts goes on, and a step without it would read the weights again.
  if (limits_.stages == 1 && speculation_ != nullptr && !flights_.empty() &&
      !std::ranges::all_of(flights_.back(), [](const ScheduledChunk& share) { return share.drafts.empty(); }))
    return std::nullopt;
  if (!make_room()) return std::nullopt;
  cache_.begin_step();
  // Drafts shorten a sequence's life by an unknown factor.
  pace_.begin_step(waiting_.size() > 0 && speculation_ == nullptr);
  edits_left_ = limits_.max_logit_edits();
  Step step;
  std::vector<ScheduledChunk> shares;
  continue_running(step, shares);
  admit(step, shares);
  if (shares.empty()) return std::nullopt;
  flights_.push_back(std::move(shares));
  step.logits_processing = logits_processing();
  return step;
}

// In a pipeline only the last stage has a sampled token in its slot, so the sequence waits until the host has
// it. The stages are kept busy by other steps, among which the decoding sequences are shared evenly.
std::vector<Sequence*> Scheduler::ready_sequences() const {
  std::vector<Sequence*> ready;
  ready.reserve(running_.size());
  int64_t decodes_left = ceil_div(std::ssize(running_), limits_.stages);
  for (const auto& sequence : running_) {
    const int32_t outstanding = sequence->outstanding();
    if (!sequence->active() || outstanding <= 0 || sequence->outgrew_short_context()) continue;
    if (limits_.stages > 1 && (sequence->awaited > 0 || (outstanding == 1 && decodes_left-- <= 0))) continue;
    ready.push_back(sequence.get());
  }
  return ready;
}

// Drafts get only the pages that no running sequence needs for its next token.
void Scheduler::add_drafts(std::span<Sequence* const> sequences) {
  int64_t spare = free_pages();
  for (const auto& sequence : running_) spare -= missing_pages(*sequence);
  speculation_->propose(sequences, [this](const Sequence& sequence) { return expected_growth(sequence); });
  for (Sequence* sequence : sequences) {
    // A draft's logits must come from the same LongRoPE factors as those of a token in its place would.
    const int32_t short_room = sequence->short_context - sequence->length();
    if (!sequence->chain.long_context && std::ssize(sequence->drafts) > short_room)
      sequence->drafts.resize(short_room);
    if (sequence->drafts.empty()) continue;
    std::vector<int32_t> drafts = std::exchange(sequence->drafts, {});
    spare += missing_pages(*sequence);
    sequence->drafts = std::move(drafts);
    while (missing_pages(*sequence) > spare) sequence->drafts.pop_back();
    spare -= missing_pages(*sequence);
  }
}

void Scheduler::continue_running(Step& step, std::vector<ScheduledChunk>& shares) {
  const std::vector<Sequence*> ready = ready_sequences();
  if (speculation_ != nullptr) add_drafts(ready);
  for (Sequence* sequence : ready) {
    if (has_room(step, *sequence) && reserve_edits(*sequence)) extend(*sequence, step, shares);
    sequence->drafts.clear();
  }
}

// Pages for all of a prompt are taken with its first chunk, so that no later chunk can be stranded. A window
// takes them a chunk at a time, as it gives others back.
int64_t Scheduler::missing_pages(const Sequence& sequence, int32_t group) const {
  int64_t end = sequence.target() + std::ssize(sequence.drafts);
  if (limits_.windows()[group] > 0)
    end = std::min(end, sequence.next_position(limits_.page_size) + limits_.max_tokens);
  // Rejected drafts can leave it more than it needs.
  return std::max<int64_t>(
      ceil_div(end, limits_.page_size) - std::ssize(sequence.chain.groups.at(group).pages), 0);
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

int64_t Scheduler::expected_growth(const Sequence& sequence) const {
  int64_t output = sequence.request.max_tokens;
  if (any_cancelled_ || !sequence.request.stop_token_ids.empty()) {
    // It may stop early: expect the usual length or, once past that, half as much again as it has.
    output = std::min<int64_t>(output, std::max(typical_output_, 1.5 * sequence.generated()) + 1);
  }
  return sequence.active() ? output - sequence.generated() : 0;
}

PageDemand Scheduler::outlook(const Sequence& sequence) const {
  const int64_t outstanding = sequence.length() - sequence.next_position(limits_.page_size);
  // The others go on growing while its prompt waits for the pace.
  const auto delay = static_cast<int64_t>(
      pace_.holds() ? sequence.token_steps * static_cast<double>(std::max<int64_t>(outstanding - 1, 0)) : 0);
  return {
      sequence.length(), expected_growth(sequence) + delay, &sequence.chain.groups[0].pages, 0,
      std::min(outstanding, int64_t{limits_.steps_in_flight} * limits_.max_tokens) + limits_.steps_in_flight};
}

void Scheduler::set_pace(Sequence& sequence) const {
  const int64_t tokens = sequence.target() - sequence.next_position(limits_.page_size) - 1;
  sequence.token_steps =
      pace_.steps_for(sequence.length(), sequence.chain.published, expected_growth(sequence)) /
      static_cast<double>(std::max<int64_t>(tokens, 1));
}

void Scheduler::reset_forecast() {
  std::vector<PageDemand> outlooks;
  outlooks.reserve(running_.size());
  for (const auto& sequence : running_)
    outlooks.emplace_back(outlook(*sequence)).shared_pages = cache_.shared_pages(sequence->chain);
  forecast_.reset(std::move(outlooks));
}

// A sequence whose prefix this very step computes stays in the queue until the next. Those behind it may
// pass, but must leave it a slot and its place in the forecast.
void Scheduler::admit(Step& step, std::vector<ScheduledChunk>& shares) {
  int64_t passed = 0;
  int64_t reused_pages = 0;
  for (bool first = true; passed < std::min(waiting_.size(), slots_.available()) && has_room(step) &&
                          pace_.allows(std::ssize(step.token_ids));
       first = false) {
    Sequence& next = waiting_[passed];
    const bool ready = cache_.find(next.reusable_tokens(), next.chain);
    waiting_.reweigh(next);
    reused_pages += next.chain.published;
    if (reused_pages > limits_.max_reused_pages()) return;
    if (missing_pages(next) + cache_.evictable_pages(next.chain) > free_pages()) return pace_.start();
    set_pace(next);
    if (first) reset_forecast();
    forecast_.add(outlook(next));
    if (!running_.empty() && forecast_.peak_pages() > limits_.pages) return pace_.start();
    if (!ready) {
      ++passed;
      continue;
    }

    if (!reserve_edits(next)) return;
    cache_.acquire(next.chain);
    next.cached = next.reused = next.chain.published * limits_.page_size;
    next.slot = slots_.take();
    running_.push_back(waiting_.take(passed));
    extend(next, step, shares);
  }
}

bool Scheduler::has_room(const Step& step) const {
  return std::ssize(step.token_ids) < limits_.max_tokens && std::ssize(step.rows) < limits_.max_logit_rows;
}

// Decodes do not wait for the pace.
bool Scheduler::has_room(const Step& step, const Sequence& sequence) const {
  return has_room(step) && (sequence.outstanding() == 1 || pace_.allows(std::ssize(step.token_ids)));
}

// False if the step may have no room for the edits of the sequence's logits. Drafts without room are dropped.
bool Scheduler::reserve_edits(Sequence& sequence) {
  if (!sequence.logits_processor) return true;
  const int64_t edits = std::ssize(sequence.logits_processor->edits()) + sequence.awaited;
  for (int64_t row = 0; row <= std::ssize(sequence.drafts); ++row) {
    const int64_t most = std::min<int64_t>(edits + row, limits_.vocabulary_size);
    if (most > edits_left_) {
      if (row == 0) return false;
      sequence.drafts.resize(row - 1);
      break;
    }
    edits_left_ -= most;
  }
  return true;
}

// Gives the sequence as many of its outstanding tokens, and then of its drafts, as the step has room for.
void Scheduler::extend(Sequence& sequence, Step& step, std::vector<ScheduledChunk>& shares) {
  const std::span groups = std::span(sequence.chain.groups).first(limits_.cache_groups);
  for (int32_t group = 0; group < limits_.cache_groups; ++group) {
    for (int64_t missing = missing_pages(sequence, group); missing > 0; --missing)
      cache_.append_page(groups[group]);
  }

  const auto first_token = static_cast<int32_t>(step.token_ids.size());
  const int32_t start = sequence.cached;
  ScheduledChunk share{&sequence};
  for (; sequence.cached < sequence.target() && has_room(step, sequence); ++sequence.cached) {
    if (sequence.outstanding() > 1) pace_.spend(sequence.token_steps, std::ssize(step.token_ids));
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
      row.ranked = sequence.request.rank_scores ? 1 : 0;
      ++share.scored_rows;
      step.rows.push_back(row);
    }
  }

  for (const int32_t draft : sequence.drafts) {
    if (!has_room(step)) break;
    StepRow row = step.rows.back();
    ++row.token_index;
    row.slot = no_slot;
    step.rows.push_back(row);
    step.token_ids.push_back(draft);
    share.drafts.push_back(draft);
  }

  const int32_t token_count = static_cast<int32_t>(step.token_ids.size()) - first_token;
  const int32_t pages =
      std::max(static_cast<int32_t>(ceil_div(start + token_count, limits_.page_size)), sequence.mapped_pages);
  step.sequences.push_back({.slot = sequence.slot,
                            .first_token = first_token,
                            .token_count = token_count,
                            .start = start,
                            .continues = sequence.slot_is_current ? 1 : 0,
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
  sequence.slot_is_current = share.drafts.empty();
  shares.push_back(std::move(share));
}

std::vector<SequenceUpdate> Scheduler::retire(std::span<const RowResult> results) {
  std::vector<SequenceUpdate> updates;
  for (ScheduledChunk& share : flights_.front()) {
    const int32_t rows = share.rows();
    --share.sequence->steps_in_flight;
    if (rows > 0 && share.sequence->active()) {
      if (auto update = take_results(share, results.first(rows))) updates.push_back(std::move(*update));
    }
    cache_.slide_windows(share.sequence->chain, share.end);
    results = results.subspan(rows);
  }
  flights_.pop_front();

  int64_t restarted = 0;
  for (auto& sequence : running_) {
    if (sequence->steps_in_flight > 0 || (sequence->active() && !sequence->outgrew_short_context())) continue;
    release(*sequence);
    if (!sequence->finished) waiting_.insert(restarted++, std::move(sequence));
    sequence = nullptr;
  }
  std::erase(running_, nullptr);
  return updates;
}

// Zero times NaN is NaN, so in a kernel's tile one token can spoil the K and V of those before it. Pages from
// the prefix cache and drafts may thus be at fault, and only a sequence that had neither has failed.
std::optional<SequenceUpdate> Scheduler::take_non_finite(const ScheduledChunk& share) {
  Sequence& sequence = *share.sequence;
  cache_.invalidate(sequence.chain);
  if (sequence.reused > 0 || !share.drafts.empty()) {
    sequence.spoiled = true;
    sequence.shares_pages = sequence.takes_drafts = false;
    return std::nullopt;
  }
  finish(sequence);
  return SequenceUpdate{.id = sequence.id, .finish = FinishReason::non_finite_logits};
}

std::optional<SequenceUpdate> Scheduler::take_results(ScheduledChunk& share,
                                                      std::span<const RowResult> results) {
  Sequence& sequence = *share.sequence;
  const SequenceRequest& request = sequence.request;
  const int32_t top = std::min(request.top_logprobs.value_or(0), limits_.vocabulary_size);
  SequenceUpdate update{.id = sequence.id};
  const int32_t accepted = share.accepted_drafts(results);
  for (const RowResult& result : results.first(results.size() - share.drafts.size() + accepted)) {
    if (result.chosen.token == RowResult::non_finite) return take_non_finite(share);
    const bool in_prompt = std::ssize(update.prompt_scores) < share.scored_rows;
    (in_prompt ? update.prompt_scores : update.tokens)
        .push_back({result.chosen.token,
                    request.top_logprobs ? result.chosen.logprob : 0,
                    {result.top, result.top + top},
                    in_prompt && request.rank_scores ? result.rank : 0});
  }

  if (!std::exchange(sequence.reported, true)) update.cached_tokens = sequence.reused;
  sequence.awaited_scores -= share.scored_rows;
  sequence.awaited -= share.samples ? 1 : 0;
  for (size_t taken = 0; taken < update.tokens.size(); ++taken) {
    const int32_t token = update.tokens[taken].token;
    if (taken > 0) share.end = ++sequence.cached;  // past a draft
    sequence.tokens.push_back(token);
    if (sequence.logits_processor && !sequence.logits_processor->advance(token)) {
      update = {.id = sequence.id, .finish = FinishReason::no_token_allowed};
    } else if (std::ranges::count(request.stop_token_ids, token) > 0) {
      update.tokens.resize(taken + 1);
      update.finish = FinishReason::stop_token;
    }
  }
  if (!share.drafts.empty())
    speculation_->record(sequence, static_cast<int32_t>(share.drafts.size()), accepted);
  if (!update.finish && sequence.steps_in_flight == 0 && sequence.outstanding() == 0)
    update.finish = FinishReason::length;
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
  slots_.release(sequence.slot);
  sequence.rewind();
}

}  // namespace infer_dist
