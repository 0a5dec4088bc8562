#pragma once

#include <cstdint>
#include <span>

// How many drafts pay. It goes by counts and not by the clock, so that a file always gives the same steps.

namespace infer_dist {

// A fading memory of how drafts have fared. Those after a rejected one do not count.
class AcceptanceRate {
 public:
  void record(int32_t accepted, bool then_rejected);
  void decay(double share);
  // The chance that a draft is accepted if those before it are. With little to go by, it is near `prior`.
  double chance(double prior) const;

 private:
  double accepted_ = 0;
  double rejected_ = 0;
};

// In units of a step that only reads the weights.
struct DraftCosts {
  double token = 0;       // the arithmetic for one token
  double experts = 0;     // reading those that a further token reaches
  double waiting = 0;     // a step with drafts, since the next cannot be planned while it runs
  double draft_step = 0;  // a step of the draft model, over the same of the model
};

// A sequence that is about to decode.
struct DraftEstimate {
  double chance = 0;
  int32_t count = 0;  // of its drafts
};

class DraftPolicy {
 public:
  // For a step that has `step_tokens` tokens without drafts.
  DraftPolicy(const DraftCosts& costs, int64_t step_tokens)
      : costs_(costs), step_tokens_(static_cast<double>(step_tokens)) {}

  // The count, up to that of `most`, that is fastest if all sequences are like this one. Before its first
  // draft, the draft model has to read `unread_ratio` tokens for each that the sequence has yet to generate.
  int32_t best_count(const DraftEstimate& most, double unread_ratio) const;
  // Whether a step with just these drafts gives tokens faster than one with none.
  bool pays(std::span<const DraftEstimate> estimates) const;

 private:
  double pass_cost(double tokens) const;
  double step_cost(double sequences, double drafts, int32_t longest) const;

  DraftCosts costs_;
  double step_tokens_;
};

}  // namespace infer_dist
