#pragma once

#include <optional>

#include "frontend/chat/tool_call_format.h"
#include "text/grammar/structure.h"

// What several forms of tool calls have in common. Each `take_` function skips white space, and moves `text`
// past what it reads.

namespace infer_dist {

// Leaves `text` as it is unless the marker comes next.
bool take_marker(std::string_view& text, std::string_view marker);
// The same, but the end of the text will do too.
bool take_closing(std::string_view& text, std::string_view marker);
// The tool whose name comes next, followed by `after`, which is taken too. Null if there is none.
const Tool* take_tool_name(std::string_view& text, Tools tools, std::string_view after);
std::optional<std::string_view> take_json_object(std::string_view& text);
// {"name": ..., "arguments": {...}}, in any order, and with "parameters" for "arguments".
bool take_json_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls);

// What errors call the tool's schema.
std::string parameters_name(const Tool& tool);
// A call of one of the tools as a JSON object, without its closing brace.
Structure open_json_call(Tools tools, std::string_view arguments_key);

}  // namespace infer_dist
