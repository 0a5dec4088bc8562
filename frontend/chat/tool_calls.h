#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

struct ToolCall {
  std::string name;
  std::string_view arguments;  // a JSON object, as the model spelled it
};

struct CallingText {
  std::string text;  // what is not a call
  std::vector<ToolCall> calls;
};

// Finds calls of the named tools in Qwen's or Llama 3's form. Unless every call is whole and well formed, all
// of the answer stays text. The calls point into it.
CallingText find_tool_calls(std::string_view answer, std::span<const std::string> tool_names);

// How much of an unfinished answer will begin `CallingText::text`, however it goes on. The first `known`
// bytes do.
size_t settled_text(std::string_view answer, size_t known);

}  // namespace infer_dist
