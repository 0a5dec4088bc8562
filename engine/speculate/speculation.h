#pragma once

#include <span>
#include <vector>

#include "engine/schedule/length_predictor.h"
#include "engine/schedule/sequence.h"
#include "engine/speculate/draft_policy.h"
#include "engine/speculate/drafter.h"

namespace infer_dist::engine {

struct SpeculationSettings {
  int32_t most_drafts = 4;  // per sequence and step
  bool back_off = true;     // if unset, the cost model is ignored, and a step takes all the drafts that fit
  DraftCosts costs;
};

// Totals for the job's summary.
struct DraftCounts {
  int64_t verifications = 0;  // one for each sequence that had drafts in a step
  int64_t drafted = 0;
  int64_t accepted = 0;
};

// Speculative decoding for one replica. It decides how many drafts each sequence should have, gets them from
// the Drafter, and tracks the acceptance rates that guide later decisions.
class Speculation {
 public:
  Speculation(Drafter& drafter, const SpeculationSettings& settings, const EngineLimits& limits)
      : drafter_(drafter), settings_(settings), limits_(limits) {}

  // Gives drafts to those candidates of the next step for which they are expected to save time.
  void propose(std::span<StepCandidate> candidates, const LengthPredictor& lengths);
  // Records the outcome of verifying one sequence's drafts.
  void record(Sequence& sequence, int32_t drafted, int32_t accepted);

  const DraftCounts& counts() const { return counts_; }

 private:
  std::vector<DraftEstimate> plan_counts(std::span<const StepCandidate> candidates, const DraftPolicy& policy,
                                         const LengthPredictor& lengths);
  void run_drafter(std::span<StepCandidate> candidates, std::span<DraftEstimate> estimates);

  Drafter& drafter_;
  SpeculationSettings settings_;
  EngineLimits limits_;
  AcceptanceRate acceptance_;  // over all sequences; the prior for each sequence's own rate
  DraftCounts counts_;
};

}  // namespace infer_dist::engine
