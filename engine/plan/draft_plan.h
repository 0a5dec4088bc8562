#pragma once

#include <limits>

#include "engine/plan/rank_plan.h"

namespace infer_dist::engine {

struct DraftModel {
  const models::ModelSpec& spec;
  const WeightSource* stored;
};

// Plans a draft model for speculative decoding, and sizes its KV cache. It runs unsharded on the rank of
// `verifier`, the target model's plan. The two models together may use `budget` bytes, and their KV caches
// `largest_cache`. The draft model gets at most an eighth of the memory that is left for the caches.
RankPlan plan_draft(const DraftModel& model, const RankPlan& verifier, int64_t budget,
                    int64_t largest_cache = std::numeric_limits<int64_t>::max());

}  // namespace infer_dist::engine
