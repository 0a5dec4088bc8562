#include "engine/speculate/draft_policy.h"

#include <algorithm>
#include <cmath>

namespace infer_dist::engine {
namespace {

// The prior weighs as much as this many observed drafts.
constexpr double prior_weight = 2;
// The draft model's prefix cache keeps only full pages, so each round recomputes half a page on average.
constexpr double reread_tokens = 8;

double expected_accepted(const DraftEstimate& estimate) {
  double expected = 0;
  for (int32_t draft = 0; draft < estimate.count; ++draft) expected = estimate.chance * (1 + expected);
  return expected;
}

}  // namespace

void AcceptanceRate::record(int32_t accepted, bool then_rejected) {
  accepted_ += accepted;
  rejected_ += then_rejected ? 1 : 0;
}

void AcceptanceRate::decay(double fraction) {
  accepted_ *= 1 - fraction;
  rejected_ *= 1 - fraction;
}

double AcceptanceRate::chance(double prior) const {
  return (accepted_ + prior_weight * prior) / (accepted_ + rejected_ + prior_weight);
}

// A smoothed roofline: a forward pass is bound by reading the weights, until its arithmetic takes about as
// long.
double DraftPolicy::pass_cost(double tokens) const { return std::hypot(1, costs_.token * tokens); }

// The cost of drafting and verifying `drafts` tokens in all, for `sequences` sequences with at most `longest`
// each.
double DraftPolicy::step_cost(double sequences, double drafts, int32_t longest) const {
  const double verifying = pass_cost(step_tokens_ + drafts) + costs_.experts * (step_tokens_ + drafts - 1);
  if (longest == 0) return verifying;
  const double drafting =
      pass_cost((1 + reread_tokens) * sequences) + (longest - 1) * pass_cost(drafts / longest);
  return verifying + costs_.waiting + costs_.draft_step * drafting;
}

int32_t DraftPolicy::best_count(const DraftEstimate& limit, double unread_ratio) const {
  const double catching_up = unread_ratio * step_tokens_ * costs_.token * costs_.draft_step;
  int32_t best = 0;
  double least = step_cost(0, 0, 0);
  for (int32_t count = 1; count <= limit.count; ++count) {
    const double cost = step_cost(step_tokens_, step_tokens_ * count, count) /
                            (1 + expected_accepted({limit.chance, count})) +
                        catching_up;
    if (cost >= least) continue;
    best = count;
    least = cost;
  }
  return best;
}

bool DraftPolicy::pays(std::span<const DraftEstimate> estimates) const {
  double tokens = step_tokens_;
  double sequences = 0;
  double drafts = 0;
  int32_t longest = 0;
  for (const DraftEstimate& estimate : estimates) {
    tokens += expected_accepted(estimate);
    sequences += estimate.count > 0 ? 1 : 0;
    drafts += estimate.count;
    longest = std::max(longest, estimate.count);
  }
  return tokens / step_cost(sequences, drafts, longest) > step_tokens_ / step_cost(0, 0, 0);
}

}  // namespace infer_dist::engine
