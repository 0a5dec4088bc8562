#pragma once

#include <span>

#include "frontend/protocol/request.h"

namespace infer_dist {

// Checks `tools` and `tool_choice`, or throws RequestError. There are no names for "none", so that the model
// does not hear of the tools.
std::vector<std::string> read_tool_names(const nlohmann::json& body);

// For a `tool_choice` that demands a call: the JSON Schema of one, in a form that find_tool_calls reads. Else
// empty. `tool_names` are the body's.
std::string forced_call_schema(const RequestBody& body, std::span<const std::string> tool_names);

}  // namespace infer_dist
