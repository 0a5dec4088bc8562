#pragma once

#include <array>

#include "engine/execute/step.h"
#include "engine/plan/limits.h"

namespace infer_dist::engine {

enum class StepKind {
  prefill,  // every sequence has several tokens
  mixed,
  decode,  // every sequence has one token
  verify,  // some sequences have draft tokens
};

// A step that can be replayed after its job has ended. It depends on no earlier step: it states each
// sequence's length instead of reading it from the device's slot, and its `new_pages` holds the sequences'
// whole page tables.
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

  // The median step of each kind that occurred, weighted by tokens. Steps of equal size are ordered by their
  // total context length.
  std::vector<TypicalStep> choose() const;

 private:
  struct Sample {
    std::vector<Step> steps;
    int64_t seen = 0;
    int64_t spacing = 1;  // one step in this many is kept; doubles whenever the sample is full
  };

  Step self_contained(Step step) const;

  int32_t cache_groups_;
  std::vector<std::vector<int32_t>> page_tables_;  // by slot: [entries, cache groups]
  std::array<Sample, 4> samples_;                  // by kind
};

}  // namespace infer_dist::engine
