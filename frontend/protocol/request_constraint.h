#pragma once

#include "frontend/protocol/request.h"

namespace infer_dist {

// Reads `response_format`, `structured_outputs` and a `tool_choice` that demands a call into
// `request.grammar`, or throws RequestError. The request has its prompt and its stops already.
void read_constraint(const RequestBody& given, const ModelContext& context, CompletionRequest& request);

}  // namespace infer_dist
