#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/chat/tool_use.h"

// Reading tool calls out of an answer. `use` has a form.

namespace infer_dist {

struct ParsedAnswer {
  std::string text;  // what is not a call
  std::vector<ToolCall> calls;
};

// Unless every call is whole and well formed, all of the answer stays text.
ParsedAnswer find_tool_calls(std::string_view answer, const ToolUse& use);

// The length of the answer up to the end of its first call, if that lies beyond the first `checked` bytes.
std::optional<size_t> end_of_first_call(std::string_view answer, size_t checked, const ToolUse& use);

// How much of an unfinished answer will begin `ParsedAnswer::text`, however it goes on. The first `known`
// bytes do.
size_t streamable_length(std::string_view answer, size_t known, const ToolUse& use);

}  // namespace infer_dist
