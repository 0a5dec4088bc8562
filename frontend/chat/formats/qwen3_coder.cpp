// The tool call format of Qwen3-Coder, Qwen 3.5, Nemotron 3 and others. Strings have no quotes, so only the
// tool's schema tells the string "1" from the number:
//
//   <tool_call>
//   <function=f>
//   <parameter=city>
//   Paris
//   </parameter>
//   </function>
//   </tool_call>

#include "frontend/chat/argument_types.h"
#include "frontend/chat/format_helpers.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view coder_open = "<tool_call>";
constexpr std::string_view coder_close = "</tool_call>";
constexpr text::MemberTags parameter_tags{"<parameter=", ">", "</parameter>"};

// Consumes everything up to and including `tag`, and returns the text before the tag.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view tag) {
  const size_t at = text.find(tag);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view before = text.substr(0, at);
  text.remove_prefix(at + tag.size());
  return before;
}

bool take_coder_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  if (!take_marker(text, coder_open) || !take_marker(text, "<function=")) return false;
  const Tool* tool = take_tool_name(text, tools, ">");
  if (tool == nullptr) return false;
  const text::JsonNode schema = text::JsonNode::parse(tool->parameters);
  std::string members;
  while (take_marker(text, parameter_tags.before_name)) {
    const std::optional<std::string_view> name = take_until(text, parameter_tags.after_name);
    std::optional<std::string_view> value = take_until(text, parameter_tags.after_value);
    // An opening tag inside a value means that the value was never closed and has swallowed the next
    // parameter.
    if (!name || !value || value->find(parameter_tags.before_name) != std::string_view::npos) return false;
    if (value->starts_with('\n')) value->remove_prefix(1);
    if (value->ends_with('\n')) value->remove_suffix(1);
    members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", text::spell_json_string(*name),
                           typed_argument(schema, *name, *value));
  }
  calls.push_back({tool->name, '{' + members + '}'});
  return take_marker(text, "</function>") && take_closing(text, coder_close);
}

text::Structure coder_structure(Tools tools, bool several, const text::Tokenizer& tokenizer) {
  std::vector<text::Structure> named;
  named.reserve(tools.size());
  for (const Tool& tool : tools) {
    named.push_back(text::Structure::sequence(
        {tool.name + ">\n",
         text::Structure::tagged_members(tool.parameters, parameters_name(tool), parameter_tags)}));
  }
  const text::Structure call = text::Structure::sequence(
      {text::Structure::marker(coder_open, tokenizer), "\n<function=", text::Structure::any_of(named),
       "</function>\n", text::Structure::marker(coder_close, tokenizer)});
  return several ? text::Structure::one_or_more(call, text::Structure::optional("\n")) : call;
}

}  // namespace

const ToolCallFormat& qwen3_coder_format() {
  static const ToolCallFormat format{.name = "Qwen3-Coder",
                                     .markers = {coder_open, coder_close},
                                     .ending = coder_close,
                                     .signature = "<tool_call>\n<function=",
                                     .take_calls = take_coder_call,
                                     .structure = coder_structure};
  return format;
}

}  // namespace infer_dist::frontend
