#pragma once

#include <nlohmann/json_fwd.hpp>

#include "frontend/protocol/defaults.h"

// The settings of generation_config.json beyond sampling, and the check that none is silently ignored.

namespace infer_dist::frontend {

// Reads the stop strings, minimum lengths and suppressed tokens into `defaults`. Throws RequestError for a
// setting that would change the output and is not implemented, such as num_beams.
void read_generation_rules(const nlohmann::json& config, RequestDefaults& defaults);

// Throws RequestError for a member of --override-generation-config that would have no effect. Null removes a
// setting of the model's file, and is accepted for any name but eos_token_id.
void check_overrides(const nlohmann::json& overrides);

}  // namespace infer_dist::frontend
