#pragma once

#include "frontend/protocol/request.h"

namespace infer_dist::frontend {

// Tokenises the choices of a score_choices request after its prompt, and plans their passes. If a choice
// merges with the prompt's last tokens, those move from the prompt to all the choices. Throws RequestError.
void plan_choices(const ModelContext& context, engine::GeneratorLimits limits, CompletionRequest& request);

}  // namespace infer_dist::frontend
