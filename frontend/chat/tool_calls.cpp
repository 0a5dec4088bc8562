#include "frontend/chat/tool_calls.h"

#include <algorithm>

#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

constexpr size_t no_call = std::string_view::npos;

size_t first_call_begin(std::string_view answer, const ToolUse& use) {
  const size_t first = answer.find_first_not_of(json_space);
  if (first != no_call && use.format->may_be_bare && answer[first] == '{') return first;
  const size_t marker = answer.find(use.format->markers.front());
  return use.calls_come_first && marker != first ? no_call : marker;
}

}  // namespace

ParsedAnswer find_tool_calls(std::string_view answer, const ToolUse& use) {
  ParsedAnswer found;
  std::string_view rest = answer;
  for (size_t at = first_call_begin(answer, use); at != no_call;
       at = rest.find(use.format->markers.front())) {
    found.text += rest.substr(0, at);
    rest.remove_prefix(at);
    if (!use.format->take_calls(rest, use.tools, found.calls)) return {std::string(answer)};
  }
  found.text += rest;
  if (!found.calls.empty()) found.text = std::string(trim_json_space(found.text));
  return found;
}

std::optional<size_t> end_of_first_call(std::string_view answer, size_t checked, const ToolUse& use) {
  const std::string_view ending = use.format->ending;
  for (size_t at = checked - std::min(checked, ending.size() - 1); (at = answer.find(ending, at)) != no_call;
       ++at) {
    if (!find_tool_calls(answer.substr(0, at + ending.size()), use).calls.empty()) return at + ending.size();
  }
  return std::nullopt;
}

size_t streamable_length(std::string_view answer, size_t known, const ToolUse& use) {
  // If a call follows, the text will be trimmed. So an answer that begins with white space cannot be
  // streamed, and trailing white space is held back.
  if (answer.empty() || json_space.find(answer[0]) != json_space.npos) return 0;
  if (use.format->may_be_bare && answer[0] == '{') return 0;
  const std::string_view marker = use.format->markers.front();
  size_t end = known;
  while (!marker.starts_with(answer.substr(end, marker.size()))) ++end;
  return answer.substr(0, end).find_last_not_of(json_space) + 1;
}

}  // namespace infer_dist::frontend
