#include "frontend/chat/tool_choice.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_error.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist {
namespace {

// Of a tool, or of a `tool_choice` that names one. transformers also takes the function alone.
Field function_name(const nlohmann::json& tool) {
  const Field function = Field::of(tool, "function");
  return Field::of(function ? function.value() : tool, "name");
}

// Whether `choice` demands a call, and this tool's would do.
bool is_demanded(const Field& choice, const std::string& tool_name) {
  if (!choice) return false;
  const Field named = function_name(choice.value());
  return named ? named.value() == tool_name : choice.value() == "required";
}

// The schema of a tool's arguments, for a place at `pointer` in another schema.
std::string moved_parameters(jinja::Arena& arena, jinja::Value tool, std::string_view pointer) {
  const jinja::Value function = jinja::member_of(arena, tool, "function");
  const jinja::Value parameters = jinja::member_of(arena, function.is_true() ? function : tool, "parameters");
  if (!parameters.is_true()) return R"({"additionalProperties": false})";
  const std::string json = jinja::write_json(arena, parameters);
  // Inside a string, the quotes would be escaped.
  constexpr std::string_view reference = R"("$ref": "#)";
  std::string moved;
  std::string_view rest = json;
  for (size_t at = 0; (at = rest.find(reference)) != std::string_view::npos;
       rest.remove_prefix(at + reference.size())) {
    moved.append(rest.substr(0, at + reference.size())).append(pointer);
  }
  return moved.append(rest);
}

}  // namespace

std::vector<std::string> read_tool_names(const nlohmann::json& body) {
  const Field choice = Field::of(body, "tool_choice");
  if (choice && choice.value() == "none") return {};
  std::vector<std::string> names;
  if (const Field tools = Field::of(body, "tools")) {
    if (!tools.value().is_array()) tools.refuse("a list");
    for (const nlohmann::json& tool : tools.value()) {
      const Field name = function_name(tool);
      if (!name)
        throw RequestError(error_codes::invalid_request, "tools[{}] must be a function with a name",
                           names.size());
      names.push_back(name.string());
    }
  }
  if (choice && choice.value() != "auto" &&
      std::ranges::none_of(names, [&](const std::string& name) { return is_demanded(choice, name); })) {
    choice.refuse(R"("auto" or "none", or with tools "required" or one of their functions)");
  }
  return names;
}

std::string forced_call_schema(const RequestBody& body, std::span<const std::string> tool_names) try {
  const Field choice = Field::of(body.fields, "tool_choice");
  if (tool_names.empty() || !choice || choice.value() == "auto") return {};
  jinja::Arena arena;
  const jinja::Value tools =
      jinja::read_json(arena, json_member(body.text, "tools", unescape_json_string)).value();
  std::string calls;
  std::string definitions;
  for (size_t index = 0; index < tool_names.size(); ++index) {
    if (!is_demanded(choice, tool_names[index])) continue;
    const std::string_view comma = calls.empty() ? "" : ",";
    const std::string pointer = fmt::format("/$defs/{}", index);
    definitions +=
        fmt::format(R"({}"{}":{})", comma, index, moved_parameters(arena, tools.items()[index], pointer));
    calls += fmt::format(
        R"({}{{"type":"object","required":["name","arguments"],"properties":{{"name":{{"const":)", comma);
    append_json_string(calls, tool_names[index]);
    calls += fmt::format(R"(}},"arguments":{{"type":"object","$ref":"#{}"}}}}}})", pointer);
  }
  return fmt::format(R"({{"anyOf":[{}],"$defs":{{{}}}}})", calls, definitions);
} catch (const jinja::TemplateError&) {
  throw RequestError(error_codes::request_too_large, "tools is too large for tool_choice to demand a call");
}

}  // namespace infer_dist
