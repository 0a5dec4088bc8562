#pragma once

#include <string>

#include "engine/profile/step_profile.h"
#include "engine/profile/typical_steps.h"

namespace infer_dist {

// The table of `bench --profile` for one step; see docs/usage.md.
std::string profile_table(const TypicalStep& typical, const StepProfile& profile);

}  // namespace infer_dist
