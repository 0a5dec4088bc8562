#include "frontend/chat_reply.h"

#include "frontend/hash.h"
#include "frontend/json_text.h"
#include "frontend/tool_calls.h"

namespace infer_dist {
namespace {

void append_text_or_null(std::string& json, std::optional<std::string_view> text) {
  if (text) return append_json_string(json, *text);
  json += "null";
}

void append_tool_calls(std::string& json, const std::vector<ToolCall>& calls, uint64_t seed) {
  append_json_list(json, calls.size(), [&](size_t at) {
    json += fmt::format(R"({{"id":"call_{}","type":"function","function":{{"name":)",
                        hash_text(stable_hash(std::to_string(at), seed)));
    append_json_string(json, calls[at].name);
    json += R"(,"arguments":)";
    append_json_string(json, calls[at].arguments);
    json += "}}";
  });
}

}  // namespace

std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   std::string_view body_id) {
  const CompletionRequest& request = completion.request();
  const ChatSettings& chat = *request.chat;
  const Choice& choice = completion.choices()[index];
  const ReasonedText text = request.reasoning ? split_reasoning(*request.reasoning, completion.new_decoder(),
                                                                choice.tokens, choice.text)
                                              : ReasonedText{.answer = choice.text};
  auto [content, calls] = find_tool_calls(text.answer.value_or(""), chat.tool_names);
  if (!chat.parallel_tool_calls && calls.size() > 1) calls.resize(1);
  content.insert(0, chat.echoed_content);

  json += R"({"role":"assistant","content":)";
  const bool has_content = !content.empty() || (text.answer && calls.empty());
  append_text_or_null(json, has_content ? std::optional<std::string_view>(content) : std::nullopt);
  json += R"(,"reasoning":)";
  append_text_or_null(json, text.reasoning);
  if (!calls.empty()) {
    json += R"(,"tool_calls":)";
    append_tool_calls(json, calls, stable_hash(body_id, index));
  }
  json += '}';
  return !calls.empty() && choice.finish_reason == "stop" ? "tool_calls" : choice.finish_reason;
}

}  // namespace infer_dist
