#pragma once

#include <string>
#include <string_view>

#include "text/grammar/json_node.h"

// Recovers the JSON type of tool call arguments that the model wrote without quotes, as Qwen3-Coder does.

namespace infer_dist::frontend {

// Returns argument `name` as JSON. If `text` is a JSON value, or Python's True, False or None, and the tool's
// schema allows that type, it is that value, unless only the string would be valid. Otherwise it is `text` as
// a string. Any schema is accepted.
std::string typed_argument(const text::JsonNode& schema, std::string_view name, std::string_view text);

}  // namespace infer_dist::frontend
