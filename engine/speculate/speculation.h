#pragma once

#include <functional>

#include "engine/schedule/sequence.h"
#include "engine/speculate/draft_policy.h"
#include "engine/speculate/drafter.h"

namespace infer_dist {

struct SpeculationSettings {
  int32_t most_drafts = 4;  // of one sequence in a step
  bool back_off = true;     // without it, a step takes all the drafts that it has room for
  DraftCosts costs;
};

struct DraftCounts {
  int64_t verifications = 0;  // of one sequence's drafts in one step
  int64_t drafted = 0;
  int64_t accepted = 0;
};

// Gives a replica's sequences drafts where they pay, and learns from how those fare.
class Speculation {
 public:
  Speculation(Drafter& drafter, const SpeculationSettings& settings, const EngineLimits& limits)
      : drafter_(drafter), settings_(settings), limits_(limits) {}

  // Sets the `drafts` of some of the sequences that go on in the next step. `expected_growth` tells how many
  // more tokens one is likely to generate.
  void propose(std::span<Sequence* const> sequences,
               const std::function<int64_t(const Sequence&)>& expected_growth);
  void record(Sequence& sequence, int32_t drafted, int32_t accepted);

  const DraftCounts& counts() const { return counts_; }

 private:
  void fetch(std::span<Sequence* const> sequences, std::span<DraftEstimate> estimates);

  Drafter& drafter_;
  SpeculationSettings settings_;
  EngineLimits limits_;
  AcceptanceRate acceptance_;  // of all sequences
  DraftCounts counts_;
};

}  // namespace infer_dist
