#include "engine/scheduler.h"

#include <algorithm>

#include "core/range.h"

namespace infer_dist {
namespace {

// The frontend has refused all of these in the user's terms. On the device they would corrupt memory.
void check_request(const SequenceRequest& request, const EngineLimits& limits) {
  const int64_t length = std::ssize(request.prompt);
  const SamplingParams& sampling = request.sampling;
  const char* fault = nullptr;
  if (length == 0 || request.max_tokens < 0 || length + request.max_tokens > limits.context_length) {
    fault = "does not fit the context";
  } else if (std::ranges::min(request.prompt) < 0 ||
             std::ranges::max(request.prompt) >= limits.vocabulary_size) {
    fault = "has a token outside the vocabulary";
  } else if (request.top_logprobs &&
             (*request.top_logprobs < 0 || *request.top_logprobs > max_top_logprobs)) {
    fault = "asks for too many log-probabilities";
  } else if (request.score_from && (*request.score_from < 1 || !request.top_logprobs)) {
    fault = "cannot be scored as asked";
  } else if (request.max_tokens == 0 && request.score_from.value_or(length) >= length) {
    fault = "asks for nothing";
  } else if (!(sampling.temperature >= 0 && sampling.top_p > 0 && sampling.min_p >= 0 &&
               sampling.min_p <= 1)) {
    fault = "has sampling settings out of range";
  }
  if (fault != nullptr) throw Error("a sequence {}", fault);
}

}  // namespace

Scheduler::Scheduler(const EngineLimits& limits)
    : limits_(limits),
      slots_(limits.max_sequences),
      page_pools_(limits.cache_groups, IndexPool(limits.pages)),
      forecast_(limits.page_size) {}

bool Scheduler::wants_more() const {
  // Enough to fill every step that can start before the caller is asked again, and one more.
  const int64_t steps = limits_.steps_in_flight + 1;
  return waiting_tokens_ < steps * limits_.max_tokens && std::ssize(waiting_) < steps * limits_.max_sequences;
}

void Scheduler::add(SequenceId id, SequenceRequest request) {
  check_request(request, limits_);
  auto sequence = std::make_unique<Sequence>();
  if (!unfinished_.emplace(id, sequence.get()).second) throw Error("sequence {} was added twice", id);
  sequence->id = id;
  sequence->tokens = std::move(request.prompt);
  sequence->prompt_length = sequence->length();
  sequence->next_score = request.score_from.value_or(sequence->prompt_length);
  sequence->request = std::move(request);
  waiting_tokens_ += sequence->length();
  waiting_.push_back(std::move(sequence));
}

void Scheduler::cancel(SequenceId id) {
  const auto found = unfinished_.find(id);
  if (found == unfinished_.end()) return;
  Sequence* sequence = found->second;
  any_cancelled_ = true;
  finish(*sequence);
  const auto is_it = [&](const std::unique_ptr<Sequence>& other) { return other.get() == sequence; };
  if (sequence->slot < 0) {
    waiting_tokens_ -= sequence->length();
    std::erase_if(waiting_, is_it);
  } else if (sequence->steps_in_flight == 0) {
    release(*sequence);
    std::erase_if(running_, is_it);
  }
}

std::optional<Step> Scheduler::schedule() {
  if (!make_room()) return std::nullopt;
  Step step;
  std::vector<Share> shares;
  for (const auto& sequence : running_) {
    if (!sequence->finished && sequence->cached < sequence->target() && has_room(step))
      extend(*sequence, step, shares);
  }
  admit(step, shares);
  if (shares.empty()) return std::nullopt;
  flights_.push_back(std::move(shares));
  return step;
}

int64_t Scheduler::missing_pages(const Sequence& sequence) const {
  if (sequence.finished) return 0;
  return ceil_div(sequence.target(), limits_.page_size) - std::ssize(sequence.pages) / limits_.cache_groups;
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
    waiting_tokens_ += newest.length();
    waiting_.push_front(std::move(running_.back()));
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
  const int64_t growth = sequence.finished ? 0 : output - sequence.generated();
  return {sequence.length(), growth};
}

void Scheduler::admit(Step& step, std::vector<Share>& shares) {
  for (bool first = true; !waiting_.empty() && slots_.available() > 0 && has_room(step); first = false) {
    Sequence& next = *waiting_.front();
    if (missing_pages(next) > free_pages()) return;
    if (first) {
      std::vector<CacheOutlook> outlooks;
      outlooks.reserve(running_.size());
      for (const auto& sequence : running_) outlooks.push_back(outlook(*sequence));
      forecast_.reset(std::move(outlooks));
    }
    forecast_.add(outlook(next));
    if (!running_.empty() && forecast_.peak_pages() > limits_.pages) return;

    next.slot = slots_.take();
    waiting_tokens_ -= next.length();
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
    extend(next, step, shares);
  }
}

bool Scheduler::has_room(const Step& step) const {
  return std::ssize(step.token_ids) < limits_.max_tokens && std::ssize(step.rows) < limits_.max_logit_rows;
}

// Gives the sequence as many of its outstanding tokens as the step has room for.
void Scheduler::extend(Sequence& sequence, Step& step, std::vector<Share>& shares) {
  // Pages for all of a prompt are taken with its first chunk, so that no later chunk can be stranded.
  for (int64_t missing = missing_pages(sequence); missing > 0; --missing) {
    for (IndexPool& pool : page_pools_) sequence.pages.push_back(pool.take());
  }

  const int32_t groups = limits_.cache_groups;
  const auto first_token = static_cast<int32_t>(step.token_ids.size());
  const int32_t start = sequence.cached;
  Share share{&sequence, 0, false};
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
                            .continues = start > 0 ? 1 : 0,
                            .first_page = sequence.mapped_pages,
                            .page_count = pages - sequence.mapped_pages,
                            .first_new_page = static_cast<int32_t>(step.new_pages.size()) / groups});
  step.new_pages.insert(step.new_pages.end(), sequence.pages.begin() + sequence.mapped_pages * groups,
                        sequence.pages.begin() + pages * groups);
  sequence.mapped_pages = pages;
  sequence.awaited += share.samples ? 1 : 0;
  ++sequence.steps_in_flight;
  shares.push_back(share);
}

std::vector<SequenceUpdate> Scheduler::retire(std::span<const RowResult> results) {
  std::vector<SequenceUpdate> updates;
  for (const Share& share : flights_.front()) {
    const int32_t rows = share.scored_rows + (share.samples ? 1 : 0);
    --share.sequence->steps_in_flight;
    if (rows > 0 && !share.sequence->finished) updates.push_back(take_results(share, results.first(rows)));
    results = results.subspan(rows);
  }
  flights_.pop_front();

  for (auto& sequence : running_) {
    if (!sequence->finished || sequence->steps_in_flight > 0) continue;
    release(*sequence);
    sequence.reset();
  }
  std::erase(running_, nullptr);
  return updates;
}

SequenceUpdate Scheduler::take_results(const Share& share, std::span<const RowResult> results) {
  Sequence& sequence = *share.sequence;
  const SequenceRequest& request = sequence.request;
  const int32_t top = std::min(request.top_logprobs.value_or(0), limits_.vocabulary_size);
  SequenceUpdate update{.id = sequence.id};
  for (const RowResult& result : results) {
    if (result.chosen.token == RowResult::non_finite) {
      finish(sequence);
      return {.id = sequence.id, .finish = FinishReason::non_finite_logits};
    }
    (std::ssize(update.prompt_scores) < share.scored_rows ? update.prompt_scores : update.tokens)
        .push_back({result.chosen.token,
                    request.top_logprobs ? result.chosen.logprob : 0,
                    {result.top, result.top + top}});
  }

  if (share.samples) {
    --sequence.awaited;
    sequence.tokens.push_back(update.tokens[0].token);
  }
  if (share.samples && std::ranges::count(request.stop_token_ids, sequence.tokens.back()) > 0) {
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
  for (size_t i = sequence.pages.size(); i-- > 0;)
    page_pools_[i % page_pools_.size()].give_back(sequence.pages[i]);
  slots_.give_back(sequence.slot);
  sequence.pages.clear();
  sequence.slot = -1;
  sequence.cached = sequence.mapped_pages = 0;
}

}  // namespace infer_dist
