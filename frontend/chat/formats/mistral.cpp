// Mistral's three tool call formats. The model may leave out the ids, and we replace those that it writes:
//
//   [TOOL_CALLS][{"name": "f", "arguments": {...}, "id": "a1b2c3d4e"}, ...]    Nemo
//   [TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{...}                                 Small 3.2
//   [TOOL_CALLS]f[ARGS]{...}                                                   Devstral, Ministral 3

#include <algorithm>

#include "frontend/chat/format_helpers.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view mistral_calls = "[TOOL_CALLS]";
constexpr std::string_view mistral_id = "[CALL_ID]";
constexpr std::string_view mistral_args = "[ARGS]";

// Mistral's templates only accept ids of nine letters or digits.
constexpr size_t mistral_id_length = 9;
constexpr std::string_view mistral_id_characters =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

std::string mistral_call_id(uint64_t hash) {
  std::string id;
  for (; id.size() < mistral_id_length; hash /= mistral_id_characters.size()) {
    id += mistral_id_characters[hash % mistral_id_characters.size()];
  }
  return id;
}

text::Structure any_mistral_id() {
  return text::Structure::sequence(
      std::vector(mistral_id_length, text::Structure::one_of(mistral_id_characters)));
}

bool take_mistral_list(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  if (!take_marker(text, mistral_calls) || !take_marker(text, "[")) return false;
  do {
    if (!take_json_call(text, tools, calls)) return false;
  } while (take_marker(text, ","));
  return take_closing(text, "]");
}

text::Structure mistral_list_structure(Tools tools, bool several, const text::Tokenizer& tokenizer) {
  const text::Structure id = text::Structure::sequence({R"(, "id": ")", any_mistral_id(), "\""});
  const text::Structure call =
      text::Structure::sequence({open_json_call(tools, "arguments"), text::Structure::optional(id), "}"});
  return text::Structure::sequence({text::Structure::marker(mistral_calls, tokenizer),
                                    text::Structure::optional(" "), "[",
                                    several ? text::Structure::one_or_more(call, ", ") : call, "]"});
}

bool take_mistral_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  if (!take_marker(text, mistral_calls)) return false;
  const Tool* tool = take_tool_name(text, tools, mistral_args);
  if (tool == nullptr) {
    tool = take_tool_name(text, tools, mistral_id);
    text.remove_prefix(std::min(text.find('['), text.size()));
    if (tool == nullptr || !take_marker(text, mistral_args)) return false;
  }
  const std::optional<std::string_view> arguments = take_json_object(text);
  if (arguments) calls.push_back({tool->name, std::string(*arguments)});
  return arguments.has_value();
}

text::Structure named_mistral_calls(Tools tools, bool several, const text::Tokenizer& tokenizer,
                                    const text::Structure& id) {
  std::vector<text::Structure> named;
  named.reserve(tools.size());
  for (const Tool& tool : tools) {
    named.push_back(
        text::Structure::sequence({tool.name, id, text::Structure::marker(mistral_args, tokenizer),
                                   text::Structure::object(tool.parameters, parameters_name(tool))}));
  }
  const text::Structure call = text::Structure::sequence(
      {text::Structure::marker(mistral_calls, tokenizer), text::Structure::any_of(named)});
  return several ? text::Structure::one_or_more(call, "") : call;
}

text::Structure mistral_args_structure(Tools tools, bool several, const text::Tokenizer& tokenizer) {
  return named_mistral_calls(tools, several, tokenizer, "");
}

text::Structure mistral_call_id_structure(Tools tools, bool several, const text::Tokenizer& tokenizer) {
  const text::Structure id =
      text::Structure::sequence({text::Structure::marker(mistral_id, tokenizer), any_mistral_id()});
  return named_mistral_calls(tools, several, tokenizer, text::Structure::optional(id));
}

}  // namespace

const ToolCallFormat& mistral_list_format() {
  static const ToolCallFormat format{.name = "Mistral's list",
                                     .markers = {mistral_calls},
                                     .ending = "}",
                                     .signature = mistral_calls,
                                     .take_calls = take_mistral_list,
                                     .structure = mistral_list_structure,
                                     .call_id = mistral_call_id};
  return format;
}

const ToolCallFormat& mistral_call_id_format() {
  static const ToolCallFormat format{.name = "Mistral's [CALL_ID]",
                                     .markers = {mistral_calls, mistral_id, mistral_args},
                                     .ending = "}",
                                     .signature = mistral_id,
                                     .take_calls = take_mistral_call,
                                     .structure = mistral_call_id_structure,
                                     .call_id = mistral_call_id};
  return format;
}

const ToolCallFormat& mistral_args_format() {
  static const ToolCallFormat format{.name = "Mistral's [ARGS]",
                                     .markers = {mistral_calls, mistral_id, mistral_args},
                                     .ending = "}",
                                     .signature = mistral_args,
                                     .take_calls = take_mistral_call,
                                     .structure = mistral_args_structure,
                                     .call_id = mistral_call_id};
  return format;
}

}  // namespace infer_dist::frontend
