#include "frontend/chat/chat_reply.h"

#include "frontend/chat/tool_calls.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist {
namespace {

void append_text_or_null(std::string& json, std::optional<std::string_view> text) {
  if (text) return append_json_string(json, *text);
  json += "null";
}

// Those of a delta say where they belong.
void append_tool_calls(std::string& json, const std::vector<ToolCall>& calls, uint64_t seed, bool indexed) {
  if (calls.empty()) return;
  json += R"(,"tool_calls":)";
  append_json_list(json, calls.size(), [&](size_t at) {
    json += indexed ? fmt::format(R"({{"index":{},)", at) : "{";
    json += fmt::format(R"("id":"call_{}","type":"function","function":{{"name":)",
                        hash_text(stable_hash(std::to_string(at), seed)));
    append_json_string(json, calls[at].name);
    json += R"(,"arguments":)";
    append_json_string(json, calls[at].arguments);
    json += "}}";
  });
}

ReasonedText split_choice(const Completion& completion, const Choice& choice,
                          std::optional<ReasoningSplitter>& splitter) {
  const std::optional<ReasoningBlock>& block = completion.request().reasoning;
  if (!block) return {.answer = choice.text};
  if (!splitter) splitter.emplace(*block, completion.new_decoder());
  return splitter->split(choice.tokens, choice.text);
}

CallingText find_calls(const ChatSettings& chat, const ReasonedText& text) {
  CallingText found = find_tool_calls(text.answer.value_or(""), chat.tool_names);
  if (!chat.parallel_tool_calls && found.calls.size() > 1) found.calls.resize(1);
  return found;
}

std::string_view reason_with(const std::vector<ToolCall>& calls, const Choice& choice) {
  return !calls.empty() && choice.finish_reason == "stop" ? "tool_calls" : choice.finish_reason;
}

}  // namespace

std::string_view append_chat_reply(std::string& json, const Completion& completion, size_t index,
                                   uint64_t seed) {
  const ChatSettings& chat = *completion.request().chat;
  const Choice& choice = completion.choices()[index];
  std::optional<ReasoningSplitter> splitter;
  const ReasonedText text = split_choice(completion, choice, splitter);
  auto [content, calls] = find_calls(chat, text);
  content.insert(0, chat.echoed_content);

  json += R"({"role":"assistant","content":)";
  const bool has_content = !content.empty() || (text.answer && calls.empty());
  append_text_or_null(json, has_content ? std::optional<std::string_view>(content) : std::nullopt);
  json += R"(,"reasoning":)";
  append_text_or_null(json, text.reasoning);
  append_tool_calls(json, calls, seed, false);
  json += '}';
  return reason_with(calls, choice);
}

std::string_view ReplyDeltas::append(std::string& json, const Completion& completion, size_t index,
                                     uint64_t seed) {
  const ChatSettings& chat = *completion.request().chat;
  const Choice& choice = completion.choices()[index];
  const bool finished = !choice.finish_reason.empty();
  ReasonedText text = split_choice(completion, choice, splitter_);
  if (!finished && splitter_ && !splitter_->is_settled()) text = {};

  CallingText found;
  std::string_view content = text.answer.value_or("");
  if (finished) {
    found = find_calls(chat, text);
    content = found.text;
  } else if (!chat.tool_names.empty()) {
    content = content.substr(0, settled_text(content, content_));
  }
  const std::string_view reasoning = text.reasoning.value_or("");

  json += begun_ ? R"({"content":)" : R"({"role":"assistant","content":)";
  append_json_string(json, std::string(begun_ ? "" : chat.echoed_content).append(content.substr(content_)));
  if (reasoning.size() > reasoning_) {
    json += R"(,"reasoning":)";
    append_json_string(json, reasoning.substr(reasoning_));
  }
  append_tool_calls(json, found.calls, seed, true);
  json += '}';
  begun_ = true;
  reasoning_ = reasoning.size();
  content_ = content.size();
  return reason_with(found.calls, choice);
}

}  // namespace infer_dist
