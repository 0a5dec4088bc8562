#include "engine/profile/typical_steps.h"

#include <algorithm>

namespace infer_dist::engine {
namespace {

constexpr size_t most_sampled_steps = 64;

StepKind kind_of(const Step& step) {
  if (std::ranges::count(step.rows, no_slot, &StepRow::slot) > 0) return StepKind::verify;
  const int64_t single = std::ranges::count(step.sequences, 1, &StepSequence::token_count);
  return single == 0                           ? StepKind::prefill
         : single < std::ssize(step.sequences) ? StepKind::mixed
                                               : StepKind::decode;
}

std::pair<size_t, int64_t> tokens_and_context(const Step& step) {
  int64_t context = 0;
  for (const StepSequence& sequence : step.sequences) context += sequence.start;
  return {step.token_ids.size(), context};
}

}  // namespace

TypicalSteps::TypicalSteps(const EngineLimits& limits)
    : cache_groups_(limits.cache_groups), page_tables_(limits.max_sequences) {}

void TypicalSteps::add(const Step& step) {
  for (const StepSequence& sequence : step.sequences) {
    if (sequence.page_count == 0) continue;
    std::vector<int32_t>& table = page_tables_[sequence.slot];
    const auto first = step.new_pages.begin() + int64_t{sequence.first_new_page} * cache_groups_;
    table.resize(int64_t{sequence.first_page} * cache_groups_);
    table.insert(table.end(), first, first + int64_t{sequence.page_count} * cache_groups_);
  }
  Sample& sample = samples_.at(static_cast<size_t>(kind_of(step)));
  if (sample.seen++ % sample.spacing != 0) return;
  if (sample.steps.size() == most_sampled_steps) {
    for (size_t kept = 1; kept < most_sampled_steps / 2; ++kept)
      sample.steps[kept] = std::move(sample.steps[2 * kept]);
    sample.steps.resize(most_sampled_steps / 2);
    sample.spacing *= 2;
  }
  sample.steps.push_back(self_contained(step));
}

Step TypicalSteps::self_contained(Step step) const {
  step.new_pages.clear();
  for (StepSequence& sequence : step.sequences) {
    const std::vector<int32_t>& table = page_tables_[sequence.slot];
    sequence.continues = 0;
    sequence.first_page = 0;
    sequence.page_count = static_cast<int32_t>(table.size() / cache_groups_);
    sequence.first_new_page = static_cast<int32_t>(step.new_pages.size() / cache_groups_);
    step.new_pages.insert(step.new_pages.end(), table.begin(), table.end());
  }
  return step;
}

std::vector<TypicalStep> TypicalSteps::choose() const {
  std::vector<TypicalStep> typical;
  for (const Sample& sample : samples_) {
    std::vector<Step> steps = sample.steps;
    std::ranges::stable_sort(steps, {}, tokens_and_context);
    size_t tokens = 0;
    for (const Step& step : steps) tokens += step.token_ids.size();
    size_t passed = 0;
    for (Step& step : steps) {
      passed += step.token_ids.size();
      if (2 * passed < tokens) continue;
      typical.push_back({kind_of(step), std::move(step), sample.seen});
      break;
    }
  }
  return typical;
}

}  // namespace infer_dist::engine
