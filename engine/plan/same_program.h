#pragma once

#include "engine/plan/rank_plan.h"

namespace infer_dist::engine {

// Throws an InputError that names the first difference, unless `other` computes what `running` does, apart
// from the values of its weights and the names under which they are stored. Equal shapes are not enough:
// another RoPE base, for one, would give wrong results without any error.
void require_same_program(const RankPlan& running, const RankPlan& other);

}  // namespace infer_dist::engine
