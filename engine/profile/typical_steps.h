#pragma once

#include <array>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"

namespace infer_dist {

enum class StepKind {
  prefill,  // every sequence has several tokens
  mixed,
  decode,  // every sequence has one
  verify,  // some have drafts
};

// A step that can be run again and again after its job: it takes no length from the slots, and its new pages
// are its sequences' whole tables.
struct TypicalStep {
  StepKind kind = StepKind::prefill;
  Step step;
  int64_t steps_of_kind = 0;
};

// Watches a job's steps, and keeps an evenly spaced sample of each kind, of bounded size.
class TypicalSteps {
 public:
  explicit TypicalSteps(const EngineLimits& limits);

  void add(const Step& step);

  // For each kind that occurred. With the sample ordered by tokens and then by context, it is the step that
  // holds the middle token.
  std::vector<TypicalStep> choose() const;

 private:
  struct Sample {
    std::vector<Step> steps;
    int64_t seen = 0;
    int64_t spacing = 1;
  };

  Step self_contained(Step step) const;

  int32_t cache_groups_;
  std::vector<std::vector<int32_t>> page_tables_;  // by slot: [entries, cache groups]
  std::array<Sample, 4> samples_;                  // by kind
};

}  // namespace infer_dist
