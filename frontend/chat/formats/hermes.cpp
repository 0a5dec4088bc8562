// The tool call format of Hermes, Qwen 2.5 and 3, Granite 4 and others:
//
//   <tool_call>
//   {"name": "f", "arguments": {...}}
//   </tool_call>

#include "frontend/chat/format_helpers.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view hermes_open = "<tool_call>";
constexpr std::string_view hermes_close = "</tool_call>";

bool take_hermes_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  return take_marker(text, hermes_open) && take_json_call(text, tools, calls) &&
         take_closing(text, hermes_close);
}

text::Structure hermes_structure(Tools tools, bool several, const text::Tokenizer& tokenizer) {
  const text::Structure newline = text::Structure::optional("\n");
  const text::Structure call = text::Structure::sequence(
      {text::Structure::marker(hermes_open, tokenizer), newline, open_json_call(tools, "arguments"), "}",
       newline, text::Structure::marker(hermes_close, tokenizer)});
  return several ? text::Structure::one_or_more(call, newline) : call;
}

}  // namespace

const ToolCallFormat& hermes_format() {
  static const ToolCallFormat format{.name = "Hermes",
                                     .markers = {hermes_open, hermes_close},
                                     .ending = hermes_close,
                                     .signature = hermes_open,
                                     .take_calls = take_hermes_call,
                                     .structure = hermes_structure};
  return format;
}

}  // namespace infer_dist::frontend
