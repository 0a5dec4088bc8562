#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/chat/tool_use.h"

// Parses tool calls out of a model's answer. All functions here need a ToolUse whose `format` is set.

namespace infer_dist::frontend {

struct ParsedAnswer {
  std::string text;  // the answer without its calls
  std::vector<ToolCall> calls;
};

// If any call is incomplete or malformed, the result has no calls and the whole answer as its text.
ParsedAnswer find_tool_calls(std::string_view answer, const ToolUse& use);

// The offset at which the answer's first call ends, if one is complete. The first `checked` bytes were
// searched earlier.
std::optional<size_t> end_of_first_call(std::string_view answer, size_t checked, const ToolUse& use);

// How many bytes of an unfinished answer are safe to stream, because they will be a prefix of
// ParsedAnswer::text whatever follows. The first `known` bytes are known to be safe.
size_t streamable_length(std::string_view answer, size_t known, const ToolUse& use);

}  // namespace infer_dist::frontend
