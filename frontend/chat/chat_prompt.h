#pragma once

#include "frontend/protocol/request.h"

namespace infer_dist {

// Fills in the request's prompt, of at most `keep` tokens, and its `chat` and `reasoning`. Throws
// RequestError.
void read_chat_prompt(const RequestBody& body, const ModelContext& context, GeneratorLimits limits,
                      int64_t keep, CompletionRequest& request);

}  // namespace infer_dist
