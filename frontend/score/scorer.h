#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontend/protocol/request.h"

namespace infer_dist::frontend {

// The state of a scoring request while it runs. It makes an engine sequence for each pass, and collects their
// scores. Every method takes that request's plan.
class Scorer {
 public:
  engine::SequenceRequest start_pass(const CompletionRequest& request);
  void add_scores(int32_t pass, std::span<const engine::ScoredToken> scores);

  // These two need all scores.

  // For score_choices. Of equally likely choices, the first wins.
  const ScoredChoice& likeliest(const Scoring& scoring) const;
  // Writes the members that the result's choice gains, each after a comma.
  void append_members(std::string& json, const Scoring& scoring) const;

 private:
  std::vector<double> choice_logprobs(const Scoring& scoring) const;

  std::vector<float> scores_;
  std::vector<int64_t> next_scores_;  // by started pass: where its next score goes
};

}  // namespace infer_dist::frontend
