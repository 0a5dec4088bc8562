#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/chat/tool_call_format.h"

namespace infer_dist {

struct ModelContext;
struct RequestBody;

// A chat's tools, and how their calls are read.
struct ToolUse {
  std::vector<Tool> tools;
  const ToolCallFormat* format = nullptr;  // null if the template has none that we can parse
  std::vector<int32_t> marker_tokens;      // the form's markers that are tokens
  bool required = false;                   // `tool_choice` demands a call
  std::optional<std::string> named;        // of this tool
  bool parallel = true;                    // if not, the output ends with its first call
  bool calls_come_first = false;           // the answer is constrained text, inside which nothing is a call
};

// Reads `tools`, `tool_choice` and `parallel_tool_calls`, or throws RequestError. Nothing without tools, and
// for "none", so that the model does not hear of them.
std::optional<ToolUse> read_tool_use(const RequestBody& body, const ModelContext& context);

// The calls that a constrained output may consist of, for GrammarSource::calls. Arguments must satisfy their
// tool's schema if a call is required or the tool is strict.
std::string call_structure(const ToolUse& use, const Tokenizer& tokenizer);

}  // namespace infer_dist
