#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "engine/plan/limits.h"
#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

// Limits the rate of prefill when a job is too large for the KV cache, so that its sequences start staggered.
//
// Unpaced, equal requests run in waves. A wave reaches its full length together, which leaves the cache half
// empty until then, and its decode steps read all the weights with no prefill to share that cost. Starting
// sequences at the average rate at which pages come free keeps a steady mix of new and nearly finished
// sequences in the batch.
//
// This is a token bucket whose unit is a step. Each step adds a credit of 1, and a prompt costs its
// sequence's share of the cache times the number of steps for which it will hold that share.
class PrefillPacer {
 public:
  explicit PrefillPacer(const EngineLimits& limits) : limits_(limits) {}

  // The cost of each prefill token of a waiting sequence that will generate `output_tokens` more.
  double cost_per_token(const Sequence& sequence, int64_t output_tokens) const;

  // Pacing begins when admission runs out of pages. It does not begin when the limit on running sequences is
  // reached: steps are large then anyway, and mixing prefill into all of them costs 2% of the throughput.
  void engage() { engaged_ = true; }
  bool engaged() const { return engaged_; }
  // Adds the new step's credit. Pacing ends unless `stay_engaged` is set.
  void begin_step(bool stay_engaged);

  // Whether a step that has `step_tokens` so far may take another prefill token.
  bool allows(int64_t step_tokens) const {
    return !engaged_ || step_tokens == 0 || credit_ > 0 ||
           (step_has_prefill_ && step_tokens % gemm_tile != 0);
  }
  // Charges for a prefill token that joins a step of `step_tokens`.
  void charge(double cost, int64_t step_tokens) {
    // A step without decodes is not paced: only prefill tokens can amortise its reading of the weights, so it
    // takes as many as fit.
    if (step_tokens == 0) credit_ = std::numeric_limits<double>::infinity();
    if (engaged_) credit_ -= cost;
    step_has_prefill_ = true;
  }

 private:
  // A step that has any prefill may overdraw the credit until its size is a multiple of this many tokens, so
  // that no GEMM tile is padded.
  static constexpr int64_t gemm_tile = 256;

  EngineLimits limits_;
  bool engaged_ = false;
  bool step_has_prefill_ = false;
  double credit_ = 0;  // in steps; debt carries over to the next step, but a surplus does not
};

}  // namespace infer_dist::engine
