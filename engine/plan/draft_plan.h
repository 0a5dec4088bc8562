#pragma once

#include <limits>

#include "engine/plan/rank_plan.h"

namespace infer_dist {

struct DraftModel {
  const DecoderSpec& spec;
  const WeightSource* stored;
};

// The complete plan of a draft model, which the rank of `verifier` runs whole, beside its own share. The two
// may use `budget` bytes, and their caches `largest_cache`. The draft's cache takes up to an eighth of what
// is left for both.
RankPlan plan_draft(const DraftModel& model, const RankPlan& verifier, int64_t budget,
                    int64_t largest_cache = std::numeric_limits<int64_t>::max());

}  // namespace infer_dist
