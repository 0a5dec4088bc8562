#pragma once

#include <nlohmann/json_fwd.hpp>

#include "frontend/protocol/defaults.h"

namespace infer_dist {

// Reads the settings of a generation_config.json that say where an output ends and which tokens it may have.
// A setting that would change the answer and that nothing follows is a RequestError.
void read_generation_rules(const nlohmann::json& config, RequestDefaults& defaults);

// Refuses a member of --override-generation-config that would not be applied. Null, which removes a setting
// of the model's file, is refused only for the end of the sequence.
void check_overrides(const nlohmann::json& overrides);

}  // namespace infer_dist
