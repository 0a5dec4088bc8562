#include "frontend/chat/format_helpers.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {

std::string prefixed_call_id(uint64_t hash) { return "call_" + hash_text(hash); }

bool take_marker(std::string_view& text, std::string_view marker) {
  const size_t at = std::min(text.find_first_not_of(json_space), text.size());
  if (!text.substr(at).starts_with(marker)) return false;
  text.remove_prefix(at + marker.size());
  return true;
}

bool take_closing(std::string_view& text, std::string_view marker) {
  return take_marker(text, marker) || trim_json_space(text).empty();
}

const Tool* take_tool_name(std::string_view& text, Tools tools, std::string_view after) {
  for (const Tool& tool : tools) {
    std::string_view rest = text;
    if (!take_marker(rest, tool.name) || !take_marker(rest, after)) continue;
    text = rest;
    return &tool;
  }
  return nullptr;
}

std::optional<std::string_view> take_json_object(std::string_view& text) {
  const std::string_view taken = up_to_closing_bracket(text), object = trim_json_space(taken);
  if (!object.starts_with('{') || !nlohmann::json::accept(object)) return std::nullopt;
  text.remove_prefix(taken.size());
  return object;
}

bool take_json_call(std::string_view& text, Tools tools, std::vector<ToolCall>& calls) {
  const std::optional<std::string_view> object = take_json_object(text);
  if (!object) return false;
  const auto member = [&](std::string_view key) { return json_member(*object, key, unescape_json_string); };
  ToolCall call{unescape_json_string(member("name")), std::string(member("arguments"))};
  if (call.arguments.empty()) call.arguments = member("parameters");
  if (!call.arguments.starts_with('{') || std::ranges::count(tools, call.name, &Tool::name) == 0)
    return false;
  calls.push_back(std::move(call));
  return true;
}

std::string parameters_name(const Tool& tool) {
  return fmt::format("the parameters of tools[{}]", tool.index);
}

text::Structure open_json_call(Tools tools, std::string_view arguments_key) {
  std::vector<text::Structure> named;
  named.reserve(tools.size());
  for (const Tool& tool : tools) {
    named.push_back(text::Structure::sequence(
        {fmt::format(R"({}, "{}": )", text::spell_json_string(tool.name), arguments_key),
         text::Structure::object(tool.parameters, parameters_name(tool))}));
  }
  return text::Structure::sequence({R"({"name": )", text::Structure::any_of(named)});
}

}  // namespace infer_dist::frontend
