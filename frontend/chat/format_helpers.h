#pragma once

#include <optional>

#include "frontend/chat/tool_call_format.h"
#include "text/grammar/structure.h"

// Parsing and grammar helpers that several tool call formats share. Each `take_` function skips white space,
// and advances `text` past what it reads.

namespace infer_dist::frontend {

// Returns false, and leaves `text` unchanged, unless the marker comes next.
bool take_marker(std::string_view& text, std::string_view marker);
// Like take_marker, but also succeeds at the end of the text.
bool take_closing(std::string_view& text, std::string_view marker);
// Consumes a tool's name and then `after`. Returns that tool, or null if no tool's name comes next.
const Tool* take_tool_name(std::string_view& text, Tools tools, std::string_view after);
std::optional<std::string_view> take_json_object(std::string_view& text);
// Parses {"name": ..., "arguments": {...}}, with the keys in any order. "parameters" may replace "arguments".
bool take_json_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls);

// The name of the tool's schema in error messages.
std::string parameters_name(const Tool& tool);
// The grammar of a JSON call of any of the tools. The closing brace is left out, so that a format can add
// members.
text::Structure open_json_call(Tools tools, std::string_view arguments_key);

}  // namespace infer_dist::frontend
