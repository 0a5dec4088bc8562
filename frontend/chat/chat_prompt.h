#pragma once

#include "frontend/protocol/request.h"

// Turns a chat request into prompt tokens: it renders the template, tokenises, and truncates if asked to.

namespace infer_dist::frontend {

// Fills in `request.prompt`, with at most `keep` tokens, as well as `request.chat` and `request.reasoning`.
// Throws RequestError.
void read_chat_prompt(const RequestBody& body, const ModelContext& context, engine::GeneratorLimits limits,
                      int64_t keep, CompletionRequest& request);

}  // namespace infer_dist::frontend
