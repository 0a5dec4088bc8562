#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/chat/tool.h"

namespace infer_dist {

class Structure;
class Tokenizer;

// An id in OpenAI's style.
std::string prefixed_call_id(uint64_t hash);

// How a family of models writes tool calls. Each form has a file in forms/, and an entry in form_probe.cpp.
struct ToolCallFormat {
  std::string_view name;
  // The texts that a tokenizer may have as special tokens. The first one opens calls.
  std::vector<std::string_view> markers;
  // Whether an answer that begins with "{" may be a call without that first marker.
  bool may_be_bare = false;
  // What a call ends in.
  std::string_view ending;
  // Text by which a template's prompt shows that it has this form and no later one of the list. If it is
  // empty, only the template's rendering of a call can show that.
  std::string_view signature;

  // `text` begins with the first marker, or with a bare call. Moves past one or more calls, and adds them to
  // `calls`. False if one is malformed, or names none of the tools. What closes the last call may be missing
  // at the very end of `text`, since it may have been a stop string.
  bool (*take_calls)(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) = nullptr;
  // What a constrained model may write for one call of the tools or, with `several`, for one or more.
  Structure (*structure)(Tools tools, bool several, const Tokenizer& tokenizer) = nullptr;
  // An id that the template accepts when the call comes back in the next turn.
  std::string (*call_id)(uint64_t hash) = prefixed_call_id;
};

const ToolCallFormat& hermes_format();
const ToolCallFormat& llama_format();
const ToolCallFormat& mistral_args_format();
const ToolCallFormat& mistral_call_id_format();
const ToolCallFormat& mistral_list_format();
const ToolCallFormat& qwen3_coder_format();

}  // namespace infer_dist
