#pragma once

#include "frontend/protocol/request.h"

namespace infer_dist {

// Reads `response_format`, `structured_outputs`, `guided_json`, `guided_choice` and a `tool_choice` that
// demands a call into `request.grammar`, or throws RequestError. It also refuses tools whose calls could not
// be parsed. The request has its prompt and its stops already.
void read_constraint(const RequestBody& given, const ModelContext& context, CompletionRequest& request);

}  // namespace infer_dist
