#include "engine/speculate/speculation.h"

#include <algorithm>

namespace infer_dist::engine {
namespace {

// The acceptance rate assumed at first, which is high enough that drafts get tried. Observed rates decay back
// to it a little in each step, so that drafting is tried again some time after the cost model has turned it
// off.
constexpr double initial_chance = 0.75;
constexpr double global_decay = 1.0 / 256;
constexpr double sequence_decay = 1.0 / 16;

}  // namespace

void Speculation::propose(std::span<StepCandidate> candidates, const LengthPredictor& lengths) {
  if (candidates.empty()) return;
  acceptance_.decay(global_decay);
  int64_t step_tokens = 0;
  for (const StepCandidate& candidate : candidates) step_tokens += candidate.sequence->uncomputed();
  if (settings_.back_off && step_tokens > most_tokens_with_drafts) return;

  const DraftPolicy policy(settings_.costs, step_tokens);
  std::vector<DraftEstimate> estimates = plan_counts(candidates, policy, lengths);
  const auto pays = [&] { return !settings_.back_off || policy.pays(estimates); };
  if (!pays()) return;
  run_drafter(candidates, estimates);
  // The drafter may have found drafts for only a few sequences, while all of them bear the step's extra cost.
  if (pays()) return;
  for (StepCandidate& candidate : candidates) candidate.drafts.clear();
}

// Decides how many drafts to ask for, for each candidate.
std::vector<DraftEstimate> Speculation::plan_counts(std::span<const StepCandidate> candidates,
                                                    const DraftPolicy& policy,
                                                    const LengthPredictor& lengths) {
  // Each draft takes a logit row, beside the row that its sequence has anyway.
  const int64_t max_count =
      std::min(int64_t{settings_.most_drafts}, limits_.max_logit_rows / std::ssize(candidates) - 1);
  // In a pipeline, the drafter's capacity is shared with the other micro-batches.
  int64_t capacity = drafter_.capacity_tokens() / limits_.stages;
  std::vector<DraftEstimate> estimates;
  for (const StepCandidate& candidate : candidates) {
    const Sequence& sequence = *candidate.sequence;
    DraftHistory& history = candidate.sequence->draft_history;
    history.acceptance.decay(sequence_decay);
    DraftEstimate& estimate = estimates.emplace_back();
    estimate.chance = history.acceptance.chance(acceptance_.chance(initial_chance));
    if (sequence.isolated() || sequence.uncomputed() > 1 || sequence.length() > capacity) continue;
    capacity -= sequence.length();
    const int64_t tokens_left = sequence.request().max_tokens - sequence.generated();
    estimate.count = static_cast<int32_t>(std::max<int64_t>(std::min(max_count, tokens_left - 1), 0));
    if (!settings_.back_off || estimate.count == 0) continue;
    // A prefix that hit the target model's prefix cache is probably in the draft model's cache too.
    const int32_t unread = sequence.length() - std::max(history.drafted_length, sequence.prefix_hit());
    estimate.count =
        policy.best_count(estimate, unread / static_cast<double>(lengths.remaining_tokens(sequence)));
  }
  return estimates;
}

// Fills in the candidates' drafts, and lowers each estimate's count to the number that the drafter found.
void Speculation::run_drafter(std::span<StepCandidate> candidates, std::span<DraftEstimate> estimates) {
  // The drafter cannot see tokens that are still being sampled. It is asked to guess those too, and those
  // guesses are then dropped from the front of its drafts.
  std::vector<DraftRequest> requests;
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (estimates[index].count == 0) continue;
    const Sequence& sequence = *candidates[index].sequence;
    requests.push_back({sequence.request(), sequence.tokens(),
                        sequence.request().output_from.value_or(sequence.prompt_length()),
                        sequence.pending_tokens() + estimates[index].count});
  }
  const std::vector<std::vector<int32_t>> guesses = drafter_.draft(requests);
  auto guess = guesses.begin();
  for (size_t index = 0; index < candidates.size(); ++index) {
    if (estimates[index].count == 0) continue;
    auto& [sequence, drafts] = candidates[index];
    // A draft model may have a larger vocabulary than the target model.
    const auto end =
        std::ranges::find_if(*guess, [&](int32_t token) { return token >= limits_.vocabulary_size; });
    const int32_t skipped = sequence->pending_tokens();
    if (end - guess->begin() > skipped) drafts.assign(guess->begin() + skipped, end);
    estimates[index].count = static_cast<int32_t>(drafts.size());
    sequence->draft_history.drafted_length = sequence->length();
    ++guess;
  }
}

void Speculation::record(Sequence& sequence, int32_t drafted, int32_t accepted) {
  for (AcceptanceRate* acceptance : {&acceptance_, &sequence.draft_history.acceptance})
    acceptance->record(accepted, accepted < drafted);
  ++counts_.verifications;
  counts_.drafted += drafted;
  counts_.accepted += accepted;
}

}  // namespace infer_dist::engine
