#pragma once

#include "frontend/protocol/request.h"

// Turns a request's structured output fields and forced or strict tool calls into a grammar.

namespace infer_dist::frontend {

// Reads `response_format`, `structured_outputs`, the `guided_*` fields and `tool_choice` into
// `request.grammar`, or throws RequestError. It also rejects tools if the model's tool calls cannot be
// parsed. The request's prompt and stop conditions must already be filled in.
void read_constraint(const RequestBody& given, const ModelContext& context, CompletionRequest& request);

}  // namespace infer_dist::frontend
