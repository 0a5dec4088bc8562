#include "frontend/chat/tool_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist {
namespace {

constexpr std::string_view call_tag = "<tool_call>";
constexpr std::string_view python_tag = "<|python_tag|>";

// Takes it, and the white space before it, if it comes next.
bool take_marker(std::string_view& text, std::string_view marker) {
  const size_t at = text.find_first_not_of(json_space);
  if (at == std::string_view::npos || !text.substr(at).starts_with(marker)) return false;
  text.remove_prefix(at + marker.size());
  return true;
}

// Takes the object that comes next, and adds it to `calls` if it is one.
bool take_call(std::string_view& text, std::span<const std::string> tool_names,
               std::vector<ToolCall>& calls) {
  const std::string_view object = up_to_closing_bracket(text);
  text.remove_prefix(object.size());
  if (!nlohmann::json::accept(object)) return false;
  const auto member = [&](std::string_view key) { return json_member(object, key, unescape_json_string); };
  ToolCall call{unescape_json_string(member("name")), member("arguments")};
  if (call.arguments.empty()) call.arguments = member("parameters");
  if (!call.arguments.starts_with('{') || std::ranges::count(tool_names, call.name) == 0) return false;
  calls.push_back(std::move(call));
  return true;
}

// Text <tool_call>{"name": ..., "arguments": {...}}</tool_call> and so on
std::optional<CallingText> find_tagged_calls(std::string_view rest, std::span<const std::string> tool_names) {
  CallingText found;
  for (size_t at = 0; (at = rest.find(call_tag)) != std::string_view::npos;) {
    found.text += rest.substr(0, at);
    rest.remove_prefix(at + call_tag.size());
    if (!take_call(rest, tool_names, found.calls)) return std::nullopt;
    // The last tag may have been a stop string.
    if (!take_marker(rest, "</tool_call>") && !trim_json_space(rest).empty()) return std::nullopt;
  }
  if (found.calls.empty()) return std::nullopt;
  found.text = std::string(trim_json_space(found.text.append(rest)));
  return found;
}

// {"name": ..., "parameters": {...}}; and so on, with nothing else
std::optional<CallingText> find_bare_calls(std::string_view rest, std::span<const std::string> tool_names) {
  CallingText found;
  take_marker(rest, python_tag);
  do {
    if (!take_call(rest, tool_names, found.calls)) return std::nullopt;
    take_marker(rest, ";");
  } while (rest.find_first_not_of(json_space) != std::string_view::npos);
  return found;
}

}  // namespace

CallingText find_tool_calls(std::string_view answer, std::span<const std::string> tool_names) {
  std::optional<CallingText> found;
  if (!tool_names.empty()) found = find_bare_calls(answer, tool_names);
  if (!tool_names.empty() && !found) found = find_tagged_calls(answer, tool_names);
  return found ? std::move(*found) : CallingText{std::string(answer)};
}

size_t settled_text(std::string_view answer, size_t known) {
  const auto may_begin = [](std::string_view text, std::string_view marker) {
    return marker.starts_with(text.substr(0, marker.size()));
  };
  // Beside calls, the text loses the white space at its ends.
  if (may_begin(answer, "{") || may_begin(answer, python_tag) ||
      json_space.find(answer[0]) != json_space.npos)
    return 0;
  size_t end = known;
  while (!may_begin(answer.substr(end), call_tag)) ++end;
  return answer.substr(0, end).find_last_not_of(json_space) + 1;
}

}  // namespace infer_dist
