#include "engine/schedule/output_processor.h"

#include <algorithm>

namespace infer_dist::engine {
namespace {

// A draft is accepted if the row before it sampled that very token. Sampling depends only on the seed, the
// position and the tokens so far, so the row of an accepted draft gives what the next step would have.
int32_t count_accepted(const ScheduledChunk& chunk, std::span<const RowResult> results) {
  const std::span<const RowResult> sampled = results.subspan(chunk.scored_rows);
  int32_t accepted = 0;
  while (accepted < std::ssize(chunk.drafts) && sampled[accepted].chosen.token == chunk.drafts[accepted])
    ++accepted;
  return accepted;
}

bool is_non_finite(const RowResult& result) { return result.chosen.token == RowResult::non_finite; }

// Appends the update's tokens to the sequence, up to one that ends it, and sets the finish reason. Returns
// the number of drafts that became part of the sequence.
int32_t append_tokens(Sequence& sequence, SequenceUpdate& update) {
  int32_t kept_drafts = 0;
  for (size_t index = 0; index < update.tokens.size() && !update.finish; ++index) {
    if (index > 0) {
      sequence.accept_draft();
      ++kept_drafts;
    }
    const int32_t token = update.tokens[index].token;
    if (!sequence.append(token)) {
      update = {.id = sequence.id(), .finish = FinishReason::no_token_allowed};
    } else if (std::ranges::count(sequence.request().stop_token_ids, token) > 0) {
      update.tokens.resize(index + 1);
      update.finish = FinishReason::stop_token;
    }
  }
  if (!update.finish && sequence.steps_in_flight() == 0 && sequence.uncomputed() == 0)
    update.finish = FinishReason::length;
  return kept_drafts;
}

}  // namespace

std::optional<SequenceUpdate> OutputProcessor::retire(const ScheduledChunk& chunk,
                                                      std::span<const RowResult> results) {
  Sequence& sequence = *chunk.sequence;
  sequence.on_retired();
  std::optional<SequenceUpdate> update;
  int32_t end = chunk.end;
  if (!results.empty() && sequence.active()) {
    const auto drafted = static_cast<int32_t>(chunk.drafts.size());
    const int32_t accepted = count_accepted(chunk, results);
    results = results.first(results.size() - drafted + accepted);
    if (std::ranges::any_of(results, is_non_finite)) {
      update = handle_non_finite(chunk);
    } else {
      update = make_update(chunk, results);
      sequence.on_results(chunk);
      end += append_tokens(sequence, *update);
      if (drafted > 0) speculation_->record(sequence, drafted, accepted);
    }
  }
  cache_.slide_windows(sequence, end);
  return update;
}

// Attention masks a key by giving it a weight of zero, but zero times NaN is NaN. So within a kernel's tile,
// one bad token can corrupt the K and V of the tokens before it. That token may have been a draft, or another
// request's, whose pages came through the prefix cache. So a sequence fails only if it had neither drafts nor
// a prefix cache hit. Any other is run again without them.
std::optional<SequenceUpdate> OutputProcessor::handle_non_finite(const ScheduledChunk& chunk) {
  Sequence& sequence = *chunk.sequence;
  cache_.invalidate(sequence);
  if (sequence.prefix_hit() == 0 && chunk.drafts.empty())
    return SequenceUpdate{.id = sequence.id(), .finish = FinishReason::non_finite_logits};
  sequence.restart_isolated();
  return std::nullopt;
}

SequenceUpdate OutputProcessor::make_update(const ScheduledChunk& chunk,
                                            std::span<const RowResult> results) const {
  const Sequence& sequence = *chunk.sequence;
  const SequenceRequest& request = sequence.request();
  const int32_t top = std::min(request.top_logprobs.value_or(0), limits_.vocabulary_size);
  SequenceUpdate update{.id = sequence.id()};
  if (!sequence.has_had_results()) update.cached_tokens = sequence.prefix_hit();
  for (const RowResult& result : results) {
    const bool in_prompt = std::ssize(update.prompt_scores) < chunk.scored_rows;
    (in_prompt ? update.prompt_scores : update.tokens)
        .push_back({result.chosen.token,
                    request.top_logprobs ? result.chosen.logprob : 0,
                    {result.top, result.top + top},
                    in_prompt && request.rank_scores ? result.rank : 0});
  }
  return update;
}

}  // namespace infer_dist::engine
