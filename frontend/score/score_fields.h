#pragma once

#include "frontend/protocol/request.h"

// Reads the request fields score_choices and score_prompt. Both functions throw RequestError.

namespace infer_dist::frontend {

// Sets `request.scoring` if the body has one of the fields. Call it before reading the prompt, which depends
// on it.
void read_score_fields(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, CompletionRequest& request);

// Plans the passes, once all other fields have been read. Refuses those that scoring could not honour.
void plan_scoring(const nlohmann::json& body, const ModelContext& context, engine::GeneratorLimits limits,
                  CompletionRequest& request);

}  // namespace infer_dist::frontend
