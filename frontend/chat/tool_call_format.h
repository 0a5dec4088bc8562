#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/chat/tool.h"

// The formats in which model families write tool calls. Each has a parser, and a grammar for forced calls.

namespace infer_dist::text {
class Structure;
class Tokenizer;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// A tool call id in OpenAI's style: "call_" and the hash.
std::string prefixed_call_id(uint64_t hash);

// One format. Each is defined in a file in formats/ and listed in format_detection.cpp.
struct ToolCallFormat {
  std::string_view name;
  // The format's tags, which a tokenizer may have as special tokens. The first one opens a call.
  std::vector<std::string_view> markers;
  // Whether an answer that begins with "{" may be a call without that first marker.
  bool may_be_bare = false;
  // The text with which a call ends. If parallel calls are off, each occurrence of this text triggers a check
  // for a complete call, which ends the generation.
  std::string_view ending;
  // Text that identifies this format in a rendered template. Formats are tried in the order of
  // format_detection.cpp, so the text only has to tell this one from the later ones. If it is empty, the
  // format can only be detected by parsing a call that the template has rendered.
  std::string_view signature;

  // The parser. `text` begins with the first marker or with a bare call. It consumes one or more calls and
  // appends them to `calls`, or returns false if one is malformed or names an unknown tool. The last call's
  // closing tag may be missing at the very end of `text`, since a stop string may have removed it.
  bool (*take_calls)(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) = nullptr;
  // The grammar for one call of any of the tools or, with `several`, for one or more calls.
  text::Structure (*structure)(Tools tools, bool several, const text::Tokenizer& tokenizer) = nullptr;
  // Makes a call id that the template will accept when the client sends the call back in the next turn.
  std::string (*call_id)(uint64_t hash) = prefixed_call_id;
};

const ToolCallFormat& hermes_format();
const ToolCallFormat& llama_format();
const ToolCallFormat& mistral_args_format();
const ToolCallFormat& mistral_call_id_format();
const ToolCallFormat& mistral_list_format();
const ToolCallFormat& qwen3_coder_format();

}  // namespace infer_dist::frontend
