#pragma once

#include <string>

#include "engine/profile/step_profile.h"
#include "engine/profile/typical_steps.h"

namespace infer_dist::launcher {

// The table of `bench --profile` for one step; see docs/usage.md.
std::string profile_table(const engine::TypicalStep& typical, const engine::StepProfile& profile);

}  // namespace infer_dist::launcher
