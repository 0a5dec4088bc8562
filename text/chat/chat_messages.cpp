#include "text/chat/chat_messages.h"

#include "core/format.h"
#include "text/jinja/access.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist {
namespace {

using jinja::Arena;
using jinja::Kind;
using jinja::member_of;
using jinja::Value;

void set_member(Arena& arena, std::vector<Value>& entries, std::string_view key, Value value) {
  jinja::set_entry(arena, entries, Value::string(key), value);
}

Value with_member(Arena& arena, std::span<const Value> entries, std::string_view key, Value value) {
  std::vector<Value> changed(entries.begin(), entries.end());
  set_member(arena, changed, key, value);
  return arena.keep(Kind::dict, std::move(changed));
}

void read_content(Arena& arena, Value content, size_t index, ChatMessage& message) {
  // An assistant that only calls tools has none.
  if (content.is(Kind::none) && message.role == "assistant") content = Value::string("");
  if (content.is(Kind::string)) return message.texts.push_back(content.text());
  if (!content.is(Kind::list) || !content.is_true()) {
    jinja::fail("messages[{}].content must be a string or a list of parts", index);
  }
  message.has_parts = true;
  for (const Value part : content.items()) {
    const Value type = member_of(arena, part, "type");
    if (type.is(Kind::string) && type.text() != "text") {
      jinja::refuse("messages[{}].content: a part of type {}", index, quote(type.text()));
    }
    const Value text = member_of(arena, part, "text");
    if (!text.is(Kind::string)) jinja::fail("each part of messages[{}].content must have a text", index);
    message.texts.push_back(text.text());
  }
}

// OpenAI has a call's arguments as JSON text, and templates expect the object.
Value with_parsed_arguments(Arena& arena, Value calls, size_t index) {
  if (!calls.is(Kind::list)) jinja::fail("messages[{}].tool_calls must be a list", index);
  std::vector<Value> parsed = jinja::items_of(arena, calls);
  for (Value& call : parsed) {
    const Value function = member_of(arena, call, "function");
    const Value text = member_of(arena, function, "arguments");
    if (!text.is(Kind::string)) continue;
    const std::optional<Value> arguments = jinja::read_json(arena, text.is_true() ? text.text() : "{}");
    if (!arguments) jinja::fail("messages[{}].tool_calls has arguments that are not JSON", index);
    call = with_member(arena, call.items(), "function",
                       with_member(arena, function.items(), "arguments", *arguments));
  }
  return arena.keep(Kind::list, std::move(parsed));
}

ChatMessage read_message(Arena& arena, Value given, size_t index) {
  const Value role = member_of(arena, given, "role");
  if (!role.is(Kind::string)) jinja::fail("messages[{}] must be an object with a role", index);
  ChatMessage message{role.text()};
  read_content(arena, member_of(arena, given, "content"), index, message);

  // As transformers does, this gives reasoning the names that templates read, and leaves out nulls.
  Value reasoning;
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (reasoning.is(Kind::none)) reasoning = member_of(arena, given, key);
  }
  if (!reasoning.is(Kind::none)) set_member(arena, message.entries, "thinking", reasoning);
  for (const Value pair : jinja::pairs_of(given)) {
    const std::string_view key = pair.items()[0].text();
    const Value value = pair.items()[1];
    if (key == "tool_calls" ? !value.is_true() : value.is(Kind::none)) continue;
    set_member(arena, message.entries, key,
               key == "tool_calls" ? with_parsed_arguments(arena, value, index) : value);
  }
  if (!reasoning.is(Kind::none)) set_member(arena, message.entries, "reasoning_content", reasoning);
  return message;
}

}  // namespace

Value ChatMessage::value(Arena& arena, bool keep_parts) const {
  if (has_parts && keep_parts) {
    std::vector<Value> parts;
    parts.reserve(texts.size());
    for (const std::string_view text : texts) {
      parts.push_back(arena.keep(Kind::dict, {Value::string("type"), Value::string("text"),
                                              Value::string("text"), Value::string(text)}));
    }
    return with_member(arena, entries, "content", arena.keep(Kind::list, std::move(parts)));
  }
  Value content = Value::string(texts.front());
  for (const std::string_view text : std::span(texts).subspan(1)) {
    content = arena.concatenate(arena.concatenate(content.text(), "\n").text(), text);
  }
  return with_member(arena, entries, "content", content);
}

size_t ChatMessage::text_bytes() const {
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  return bytes;
}

void ChatMessage::keep_last(size_t bytes) {
  auto first = texts.end() - 1;
  for (; first != texts.begin() && first->size() < bytes; --first) bytes -= first->size();
  if (first->size() > bytes) first->remove_prefix(first->size() - bytes);
  while (!first->empty() && (first->front() & 0xc0) == 0x80) first->remove_prefix(1);
  texts.erase(texts.begin(), first);
}

std::vector<ChatMessage> read_messages(Arena& arena, Value messages) {
  if (!messages.is(Kind::list) || !messages.is_true())
    jinja::fail("messages must be a list that is not empty");
  std::vector<ChatMessage> read;
  for (const Value message : messages.items()) read.push_back(read_message(arena, message, read.size()));
  return read;
}

}  // namespace infer_dist
