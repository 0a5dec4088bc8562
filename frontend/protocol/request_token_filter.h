#pragma once

#include "frontend/protocol/request.h"

// Reads the request fields that allow or ban tokens.

namespace infer_dist::frontend {

// Fills in `allowed_tokens` and `banned_sequences`, from `allowed_token_ids`, `bad_words` and the tokens that
// the model's generation_config.json suppresses.
void read_token_filter(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, CompletionRequest& request);

}  // namespace infer_dist::frontend
