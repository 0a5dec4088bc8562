#pragma once

#include <string>
#include <string_view>

#include "text/grammar/json_node.h"

namespace infer_dist {

// The JSON for an argument that the model wrote without quotes. It is the value that `text` spells, in JSON
// or as Python's True, False or None, if the tool's schema allows that type for `name`. Otherwise it is
// `text` as a string. Any schema will do: keywords that say nothing about types are passed over.
std::string typed_argument(const JsonNode& schema, std::string_view name, std::string_view text);

}  // namespace infer_dist
