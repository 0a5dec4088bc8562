#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/chat/tool_call_format.h"

// Reads the tool fields of a chat request.

namespace infer_dist::frontend {

struct ModelContext;
struct RequestBody;

// A chat's tools, and the settings for parsing and constraining their calls.
struct ToolUse {
  std::vector<Tool> tools;
  const ToolCallFormat* format = nullptr;  // null if the model's format is not supported
  std::vector<int32_t> marker_tokens;      // the ids of those of the format's markers that are tokens
  bool required = false;                   // `tool_choice` forces a call
  std::optional<std::string> named;        // the tool that `tool_choice` names, if any
  bool parallel = true;                    // if false, generation stops after the first call
  // Set if a grammar makes the answer either tool calls or constrained text. A call marker then counts only
  // at the beginning of the answer, and is plain text anywhere else.
  bool calls_come_first = false;
};

// Reads `tools`, `tool_choice` and `parallel_tool_calls`, or throws RequestError. Returns nullopt if there
// are no tools or `tool_choice` is "none", which leaves them out of the prompt.
std::optional<ToolUse> read_tool_use(const RequestBody& body, const ModelContext& context);

// The grammar of the allowed calls, as a serialised Structure for GrammarSource::calls. Arguments must
// satisfy their tool's schema if a call is forced or the tool is strict.
std::string call_structure(const ToolUse& use, const text::Tokenizer& tokenizer);

}  // namespace infer_dist::frontend
