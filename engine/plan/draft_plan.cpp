#include "engine/plan/draft_plan.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/program/communicator.h"

namespace infer_dist::engine {

RankPlan plan_draft(const DraftModel& model, const RankPlan& verifier, int64_t budget,
                    int64_t largest_cache) {
  constexpr int32_t longest_step = 2048;
  const PlanSettings& given = verifier.settings();
  const PlanSettings settings{.activations = given.activations,
                              .matrices = given.matrices,
                              .max_tokens = std::min(given.max_tokens, longest_step),
                              .max_sequences = std::min(given.max_sequences, most_tokens_with_drafts),
                              .steps_in_flight = given.steps_in_flight};
  RankPlan plan(model.spec, model.stored, settings, {tensor_group, 0, 1}, verifier.target());
  const int64_t fixed = plan.weight_bytes() + plan.activation_bytes();
  const int64_t left = budget - verifier.weight_bytes() - verifier.activation_bytes() - fixed;
  int64_t pages = 0;
  try {
    pages = plan.affordable_pages(fixed + std::min(left, std::clamp<int64_t>(left, 0, largest_cache) / 8));
  } catch (const InputError& error) {
    throw InputError("with the draft model on a replica's first rank, {}", error.what());
  }
  // The draft model's cache needs room only for the sequences that the target model can hold, and as much
  // again for the pages of rejected drafts.
  const EngineLimits& limits = verifier.limits();
  int64_t blocks = settings.max_sequences * ceil_div(limits.context_length, limits.page_size);
  if (given.pages) blocks = std::min<int64_t>(blocks, *given.pages);
  plan.set_pages(static_cast<int32_t>(std::min(pages, 2 * blocks * plan.limits().cache_groups)));
  return plan;
}

}  // namespace infer_dist::engine
