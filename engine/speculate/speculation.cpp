#include "engine/speculate/speculation.h"

#include <algorithm>

namespace infer_dist {
namespace {

// High enough that drafts get tried. Memories decay a little in each step, so they also get tried again.
constexpr double initial_chance = 0.75;
constexpr double global_decay = 1.0 / 256;
constexpr double sequence_decay = 1.0 / 16;

}  // namespace

void Speculation::propose(std::span<Sequence* const> sequences,
                          const std::function<int64_t(const Sequence&)>& expected_growth) {
  if (sequences.empty()) return;
  acceptance_.decay(global_decay);
  int64_t load = 0;
  for (const Sequence* sequence : sequences) load += sequence->outstanding();
  if (settings_.back_off && load > most_tokens_with_drafts) return;

  const DraftPolicy policy(settings_.costs, load);
  const int64_t most =
      std::min(int64_t{settings_.most_drafts}, limits_.max_logit_rows / std::ssize(sequences) - 1);
  // The other stages of a pipeline have about as many tokens.
  int64_t memory = drafter_.capacity_tokens() / limits_.stages;
  std::vector<DraftEstimate> estimates;
  for (Sequence* sequence : sequences) {
    sequence->acceptance.decay(sequence_decay);
    DraftEstimate& estimate = estimates.emplace_back();
    estimate.chance = sequence->acceptance.chance(acceptance_.chance(initial_chance));
    if (!sequence->takes_drafts || sequence->outstanding() > 1 || sequence->length() > memory) continue;
    memory -= sequence->length();
    const int64_t to_come = sequence->request.max_tokens - sequence->generated();
    estimate.count = static_cast<int32_t>(std::max<int64_t>(std::min(most, to_come - 1), 0));
    if (!settings_.back_off || estimate.count == 0) continue;
    const int32_t unread = sequence->length() - std::max(sequence->drafted_from, sequence->reused);
    estimate.count = policy.best_count(estimate, unread / static_cast<double>(expected_growth(*sequence)));
  }

  // All sequences bear the cost of a step with drafts, and the drafter may have none for most of them.
  const auto pays = [&] { return !settings_.back_off || policy.pays(estimates); };
  if (!pays()) return;
  fetch(sequences, estimates);
  if (pays()) return;
  for (Sequence* sequence : sequences) sequence->drafts.clear();
}

// Tokens that the host has yet to see are guessed too, and those guesses dropped.
void Speculation::fetch(std::span<Sequence* const> sequences, std::span<DraftEstimate> estimates) {
  std::vector<DraftRequest> requests;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const Sequence& sequence = *sequences[index];
    if (estimates[index].count == 0) continue;
    requests.push_back({sequence.request, sequence.tokens,
                        sequence.request.output_from.value_or(sequence.prompt_length),
                        sequence.awaited + estimates[index].count});
  }
  const std::vector<std::vector<int32_t>> drafts = drafter_.draft(requests);
  auto draft = drafts.begin();
  for (size_t index = 0; index < sequences.size(); ++index) {
    Sequence& sequence = *sequences[index];
    if (estimates[index].count == 0) continue;
    const auto end =
        std::ranges::find_if(*draft, [&](int32_t token) { return token >= limits_.vocabulary_size; });
    if (end - draft->begin() > sequence.awaited)
      sequence.drafts.assign(draft->begin() + sequence.awaited, end);
    estimates[index].count = static_cast<int32_t>(sequence.drafts.size());
    sequence.drafted_from = sequence.length();
    ++draft;
  }
}

void Speculation::record(Sequence& sequence, int32_t drafted, int32_t accepted) {
  for (AcceptanceRate* acceptance : {&acceptance_, &sequence.acceptance})
    acceptance->record(accepted, accepted < drafted);
  ++counts_.verifications;
  counts_.drafted += drafted;
  counts_.accepted += accepted;
}

}  // namespace infer_dist
