#include "engine/schedule/step_builder.h"

#include <algorithm>
#include <utility>

namespace infer_dist::engine {

StepBuilder::StepBuilder(const EngineLimits& limits, KvCacheManager& cache, PrefillPacer& pacer,
                         int64_t expected_sequences)
    : limits_(limits), cache_(cache), pacer_(pacer), edits_left_(limits.max_logit_edits()) {
  step_.sequences.reserve(expected_sequences);
  step_.token_ids.reserve(expected_sequences);
  step_.rows.reserve(expected_sequences);
  chunks_.reserve(expected_sequences);
}

bool StepBuilder::has_room_for(const Sequence& sequence) const {
  return has_room_for_token(sequence, sequence.uncomputed() == 1) && max_edits(sequence, 0) <= edits_left_;
}

void StepBuilder::add(Sequence& sequence, std::vector<int32_t> drafts) {
  reserve_edits(sequence, drafts);
  cache_.allocate(sequence, std::ssize(drafts));

  const int32_t first_token = tokens();
  ScheduledChunk& chunk = chunks_.emplace_back();
  chunk.sequence = &sequence;
  chunk.drafts = std::move(drafts);
  add_tokens(chunk);
  add_drafts(chunk);

  const int32_t token_count = tokens() - first_token;
  const auto first_new_page = static_cast<int32_t>(step_.new_pages.size()) / limits_.cache_groups;
  const Range blocks =
      cache_.append_table_entries(sequence, sequence.computed() + token_count, step_.new_pages);
  step_.sequences.push_back({.slot = sequence.slot(),
                             .first_token = first_token,
                             .token_count = token_count,
                             .start = sequence.computed(),
                             .continues = sequence.slot_is_current() ? 1 : 0,
                             .first_page = static_cast<int32_t>(blocks.begin),
                             .page_count = static_cast<int32_t>(blocks.size()),
                             .first_new_page = first_new_page,
                             .long_context = sequence.long_context() ? 1 : 0});
  sequence.on_scheduled(chunk);
  cache_.publish(sequence);
}

// An upper bound on the logit edits of the sequence's sampling row (0), or of a draft's row (from 1). Each
// token that the logits processor has not seen yet can add one edit.
int64_t StepBuilder::max_edits(const Sequence& sequence, int64_t row) const {
  const LogitsProcessor* processor = sequence.logits_processor();
  if (processor == nullptr) return 0;
  return std::min<int64_t>(std::ssize(processor->edits()) + sequence.pending_tokens() + row,
                           limits_.vocabulary_size);
}

// Drops the drafts whose edits might not fit.
void StepBuilder::reserve_edits(const Sequence& sequence, std::vector<int32_t>& drafts) {
  edits_left_ -= max_edits(sequence, 0);
  for (int64_t row = 1; row <= std::ssize(drafts); ++row) {
    const int64_t edits = max_edits(sequence, row);
    if (edits > edits_left_) return drafts.resize(row - 1);
    edits_left_ -= edits;
  }
}

void StepBuilder::add_tokens(ScheduledChunk& chunk) {
  const Sequence& sequence = *chunk.sequence;
  const std::span<const int32_t> known = sequence.tokens();
  const int32_t target = sequence.compute_target();
  int32_t position = sequence.computed();
  for (; position < target && has_room_for_token(sequence, position + 1 == target); ++position) {
    const int32_t next = position + 1;
    if (next < target) pacer_.charge(sequence.pacing_cost(), tokens());
    // A token that an earlier step is still sampling will be in the slot by the time this step runs.
    step_.token_ids.push_back(position < std::ssize(known) ? known[position] : token_in_slot);
    if (next == sequence.length()) {
      add_row(sequence);
      chunk.samples = true;
    } else if (next >= sequence.next_scored() && next < sequence.prompt_length()) {
      add_scored_row(chunk, known[next]);
      if (next + 1 < sequence.prompt_length()) continue;
      for (const int32_t token : sequence.request().alternatives) add_scored_row(chunk, token);
    }
  }
  chunk.end = position;
}

// Scores `token` as the one after the token that was added last.
void StepBuilder::add_scored_row(ScheduledChunk& chunk, int32_t token) {
  StepRow& row = add_row(*chunk.sequence);
  row.scored_token = token;
  row.ranked = chunk.sequence->request().rank_scores ? 1 : 0;
  ++chunk.scored_rows;
}

// Drops the drafts that do not fit.
void StepBuilder::add_drafts(ScheduledChunk& chunk) {
  size_t added = 0;
  for (; added < chunk.drafts.size() && has_room(); ++added) {
    step_.token_ids.push_back(chunk.drafts[added]);
    add_row(*chunk.sequence).slot = no_slot;
  }
  chunk.drafts.resize(added);
}

// Asks for the logits of the token that was added last.
StepRow& StepBuilder::add_row(const Sequence& sequence) {
  return step_.rows.emplace_back(StepRow{.token_index = tokens() - 1,
                                         .slot = sequence.slot(),
                                         .top_logprobs = sequence.request().top_logprobs.value_or(-1),
                                         .sampling = sequence.request().sampling});
}

}  // namespace infer_dist::engine
