#pragma once

#include <cstdint>
#include <span>

// The cost model that decides how many draft tokens are worth verifying. It uses fixed costs and counts of
// accepted drafts, and never a clock, so that the same input file always gives the same batches.

namespace infer_dist::engine {

// Decaying counts of accepted and rejected drafts. Within one verification, the drafts after the first
// rejected one are not counted.
class AcceptanceRate {
 public:
  void record(int32_t accepted, bool then_rejected);
  // Forgets this fraction of both counts.
  void decay(double fraction);
  // The chance that a draft is accepted, given that those before it were. With few counts it is near `prior`.
  double chance(double prior) const;

 private:
  double accepted_ = 0;
  double rejected_ = 0;
};

// What speculative decoding remembers about one sequence.
struct DraftHistory {
  AcceptanceRate acceptance;
  int32_t drafted_length = 0;  // the sequence's length when the drafter last read it
};

// All costs are relative to a step that only reads the weights.
struct DraftCosts {
  double token = 0;       // the arithmetic of one token
  double experts = 0;     // in an MoE model, reading the further experts that one more token is routed to
  double waiting = 0;     // the device's idle time after a step with drafts, while the host plans the next
  double draft_step = 0;  // a step of the draft model; 0 without one
};

// The drafts planned for one decoding sequence.
struct DraftEstimate {
  double chance = 0;  // see AcceptanceRate::chance
  int32_t count = 0;
};

class DraftPolicy {
 public:
  // `step_tokens` is the size of the step without drafts.
  DraftPolicy(const DraftCosts& costs, int64_t step_tokens)
      : costs_(costs), step_tokens_(static_cast<double>(step_tokens)) {}

  // The number of drafts, up to `limit.count`, that gives tokens fastest if all sequences are like this one.
  // A draft model first has to prefill the sequence's tokens that it has not seen. `unread_ratio` is the
  // number of those tokens, divided by the number that the sequence has yet to generate.
  int32_t best_count(const DraftEstimate& limit, double unread_ratio) const;
  // Whether a step with exactly these drafts gives tokens faster than a step without drafts.
  bool pays(std::span<const DraftEstimate> estimates) const;

 private:
  double pass_cost(double tokens) const;
  double step_cost(double sequences, double drafts, int32_t longest) const;

  DraftCosts costs_;
  double step_tokens_;
};

}  // namespace infer_dist::engine
