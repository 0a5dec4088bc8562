#include "frontend/chat/chat_reply.h"

#include "frontend/chat/tool_calls.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

void append_text_or_null(std::string& json, std::optional<std::string_view> text) {
  if (text) return append_json_string(json, *text);
  json += "null";
}

// `indexed` adds each call's "index" member, which stream deltas need.
void append_tool_calls(std::string& json, const std::vector<ToolCall>& calls,
                       const CompletionRequest& request, uint64_t seed, bool indexed) {
  if (calls.empty()) return;
  json += R"(,"tool_calls":)";
  append_json_list(json, calls.size(), [&](size_t at) {
    json += indexed ? fmt::format(R"({{"index":{},)", at) : "{";
    json += fmt::format(R"("id":"{}","type":"function","function":{{"name":)",
                        request.tool_use()->format->call_id(stable_hash(std::to_string(at), seed)));
    append_json_string(json, calls[at].name);
    json += R"(,"arguments":)";
    append_json_string(json, calls[at].arguments);
    json += "}}";
  });
}

ParsedAnswer find_calls(const CompletionRequest& request, const ReasoningSplit& text) {
  const std::string_view answer = text.answer.value_or("");
  const ToolUse* tools = request.tool_use();
  return tools != nullptr ? find_tool_calls(answer, *tools) : ParsedAnswer{std::string(answer)};
}

std::string_view reason_with(const std::vector<ToolCall>& calls, const Choice& choice) {
  return !calls.empty() && choice.finish_reason == "stop" ? "tool_calls" : choice.finish_reason;
}

}  // namespace

std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   uint64_t seed) {
  const ChatSettings& chat = *completion.request().chat;
  const Choice& choice = completion.choices()[index];
  const ReasoningSplit text = choice.parts();
  auto [content, calls] = find_calls(completion.request(), text);
  content.insert(0, chat.echoed_content);

  json += R"({"role":"assistant","content":)";
  const bool has_content = !content.empty() || (text.answer && calls.empty());
  append_text_or_null(json, has_content ? std::optional<std::string_view>(content) : std::nullopt);
  json += R"(,"reasoning":)";
  append_text_or_null(json, text.reasoning);
  append_tool_calls(json, calls, completion.request(), seed, false);
  json += '}';
  return reason_with(calls, choice);
}

std::string_view ReplyDeltas::append(std::string& json, const Completion& completion, size_t index,
                                     uint64_t seed) {
  const ChatSettings& chat = *completion.request().chat;
  const Choice& choice = completion.choices()[index];
  const bool finished = !choice.finish_reason.empty();
  const ReasoningSplit text = choice.parts();

  ParsedAnswer found;
  std::string_view content = text.answer.value_or("");
  if (finished) {
    found = find_calls(completion.request(), text);
    content = found.text;
  } else if (const ToolUse* tools = completion.request().tool_use()) {
    content = content.substr(0, streamable_length(content, content_, *tools));
  }
  const std::string_view reasoning = text.reasoning.value_or("");

  json += begun_ ? R"({"content":)" : R"({"role":"assistant","content":)";
  append_json_string(json, std::string(begun_ ? "" : chat.echoed_content).append(content.substr(content_)));
  if (reasoning.size() > reasoning_) {
    json += R"(,"reasoning":)";
    append_json_string(json, reasoning.substr(reasoning_));
  }
  append_tool_calls(json, found.calls, completion.request(), seed, true);
  json += '}';
  begun_ = true;
  reasoning_ = reasoning.size();
  content_ = content.size();
  return reason_with(found.calls, choice);
}

}  // namespace infer_dist::frontend
