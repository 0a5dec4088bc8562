// The tool call format of Llama 3.1 to 3.3. The tag is optional at the beginning of the answer:
//
//   <|python_tag|>{"name": "f", "parameters": {...}}; {"name": "g", "parameters": {...}}

#include "frontend/chat/format_helpers.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view python_tag = "<|python_tag|>";

bool take_llama_calls(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  take_marker(text, python_tag);
  while (take_json_call(text, tools, calls)) {
    take_marker(text, ";");
    if (std::string_view rest = text; !take_marker(rest, "{")) return true;
  }
  return false;
}

// Always a single call, since Llama's templates reject a message with more.
text::Structure llama_structure(Tools tools, bool /*several*/, const text::Tokenizer& tokenizer) {
  return text::Structure::sequence({text::Structure::optional(text::Structure::marker(python_tag, tokenizer)),
                                    open_json_call(tools, "parameters"), "}"});
}

}  // namespace

const ToolCallFormat& llama_format() {
  static const ToolCallFormat format{.name = "Llama 3",
                                     .markers = {python_tag},
                                     .may_be_bare = true,
                                     .ending = "}",
                                     .take_calls = take_llama_calls,
                                     .structure = llama_structure};
  return format;
}

}  // namespace infer_dist::frontend
