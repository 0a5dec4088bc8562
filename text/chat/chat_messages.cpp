#include "text/chat/chat_messages.h"

#include <algorithm>
#include <array>

#include "core/base/format.h"
#include "text/chat/template_style.h"
#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"

namespace infer_dist::text {
namespace {

using jinja::Arena;
using jinja::Kind;
using jinja::member_of;
using jinja::Value;

// Templates use different keys for a message's reasoning, so it is offered under all of them.
constexpr std::string_view reasoning_keys[] = {"reasoning_content", "thinking", "reasoning"};

void set_member(Arena& arena, std::vector<Value>& entries, std::string_view key, Value value) {
  jinja::set_entry(arena, entries, Value::string(key), value);
}

Value with_member(Arena& arena, Value dict, std::string_view key, Value value) {
  std::vector<Value> changed(dict.items().begin(), dict.items().end());
  set_member(arena, changed, key, value);
  return arena.keep(Kind::dict, std::move(changed));
}

std::string_view read_part(Arena& arena, Value part, size_t index) {
  const Value given_type = member_of(arena, part, "type");
  const std::string_view type = given_type.is(Kind::string) ? given_type.text() : "text";
  if (type != "text" && type != "refusal") {
    jinja::refuse("messages[{}].content: a part of type {}", index, quote(type));
  }
  const Value text = member_of(arena, part, type);
  if (!text.is(Kind::string)) jinja::fail("each part of messages[{}].content must have a {}", index, type);
  return text.text();
}

void read_content(Arena& arena, Value given, size_t index, ChatMessage& message) {
  const Value content = member_of(arena, given, "content");
  if (content.is(Kind::list) && content.is_true()) {
    message.has_parts = true;
    for (const Value part : content.items()) message.texts.push_back(read_part(arena, part, index));
  } else if (content.is(Kind::string)) {
    if (content.is_true()) message.texts.push_back(content.text());
  } else if (message.role != "assistant" || !content.is(Kind::none, Kind::list)) {
    // Only an assistant message may lack content, since it may consist of tool calls or reasoning.
    jinja::fail("messages[{}].content must be a string or a list of parts", index);
  }
  // OpenAI returns `refusal` in place of content. No template knows that key, so treat it as content.
  if (const Value refusal = member_of(arena, given, "refusal");
      refusal.is(Kind::string) && refusal.is_true()) {
    message.texts.push_back(refusal.text());
  }
  if (message.texts.empty()) message.texts.emplace_back("");
}

// Returns a copy of the calls in which each call's arguments are replaced by convert(arguments).
template <typename Convert>
Value with_arguments(Arena& arena, Value calls, const Convert& convert) {
  std::vector<Value> converted = jinja::items_of(arena, calls);
  for (Value& call : converted) {
    const Value function = function_of(arena, call);
    const Value arguments = member_of(arena, function, "arguments");
    if (arguments.is(Kind::none)) continue;
    const Value changed = with_member(arena, function, "arguments", convert(arguments));
    const bool is_wrapped = member_of(arena, call, "function").is(Kind::dict);
    call = is_wrapped ? with_member(arena, call, "function", changed) : changed;
  }
  return arena.keep(Kind::list, std::move(converted));
}

// Parses each call's arguments: OpenAI's API has them as JSON text, but most templates expect an object.
Value read_calls(Arena& arena, Value calls, size_t index) {
  if (!calls.is(Kind::list)) jinja::fail("messages[{}].tool_calls must be a list", index);
  for (const Value call : calls.items()) {
    const Value name = member_of(arena, function_of(arena, call), "name");
    if (name.is(Kind::string) && name.is_true()) continue;
    jinja::fail("each of messages[{}].tool_calls must be a function with a name", index);
  }
  return with_arguments(arena, calls, [&](Value given) {
    if (!given.is(Kind::string)) return given;
    const std::optional<Value> arguments = jinja::read_json(arena, given.is_true() ? given.text() : "{}");
    if (!arguments) jinja::fail("messages[{}].tool_calls has arguments that are not JSON", index);
    return *arguments;
  });
}

ChatMessage read_message(Arena& arena, Value given, size_t index) {
  const Value role = member_of(arena, given, "role");
  if (!role.is(Kind::string)) jinja::fail("messages[{}] must be an object with a role", index);
  ChatMessage message{role.text()};
  read_content(arena, given, index, message);

  // Drop null members, since templates test whether a key exists and then use its value.
  for (const Value pair : jinja::pairs_of(given)) {
    const std::string_view key = pair.items()[0].text();
    Value value = pair.items()[1];
    if (key == "tool_calls" ? !value.is_true() : value.is(Kind::none)) continue;
    if (key == "tool_calls") {
      message.given_calls = value;
      value = read_calls(arena, value, index);
    }
    set_member(arena, message.entries, key, value);
  }
  Value reasoning;
  for (const std::string_view key : reasoning_keys) {
    const Value value = member_of(arena, given, key);
    if (!reasoning.is_true() && !value.is(Kind::none)) reasoning = value;
  }
  if (reasoning.is(Kind::none)) return message;
  for (const std::string_view key : reasoning_keys) set_member(arena, message.entries, key, reasoning);
  return message;
}

// Sorts the tool results that follow a message into the order of that message's calls.
void sort_tool_results(Arena& arena, std::vector<const ChatMessage*>& messages) {
  for (auto caller = messages.begin(); caller != messages.end(); ++caller) {
    if (!(*caller)->given_calls.is_true()) continue;
    const std::span<const Value> calls = (*caller)->given_calls.items();
    const auto call_of = [&](const ChatMessage* result) {
      const Value id = result->member(arena, "tool_call_id");
      return std::ranges::find_if(calls, [&](Value call) {
        return id.is_true() && jinja::equal(arena, member_of(arena, call, "id"), id);
      });
    };
    const auto end = std::find_if(caller + 1, messages.end(), [&](const ChatMessage* next) {
      return next->role != "tool" || call_of(next) == calls.end();
    });
    std::ranges::stable_sort(caller + 1, end, {}, call_of);
  }
}

// Splits a message in two: the first gets the text and the reasoning, and the second the tool calls.
std::array<ChatMessage, 2> split_text_from_calls(const ChatMessage& message) {
  ChatMessage text{.role = message.role, .texts = message.texts, .has_parts = message.has_parts};
  ChatMessage calls{.role = message.role, .texts = {""}, .given_calls = message.given_calls};
  for (size_t at = 0; at < message.entries.size(); at += 2) {
    const std::string_view key = message.entries[at].text();
    const auto entry = {message.entries[at], message.entries[at + 1]};
    if (key != "tool_calls") text.entries.insert(text.entries.end(), entry);
    if (std::ranges::count(reasoning_keys, key) == 0) calls.entries.insert(calls.entries.end(), entry);
  }
  return {std::move(text), std::move(calls)};
}

bool is_continuation_byte(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

Value ChatMessage::value(Arena& arena, const TemplateStyle& style) const {
  const bool has_calls = given_calls.is_true();
  const bool has_text = text_bytes() > 0;
  std::vector<Value> shown;
  for (size_t at = 0; at < entries.size(); at += 2) {
    const bool is_reasoning = std::ranges::count(reasoning_keys, entries[at].text()) > 0;
    if (is_reasoning && has_calls && has_text && style.rejects_reasoning_beside_text_and_calls) continue;
    shown.insert(shown.end(), {entries[at], entries[at + 1]});
  }
  const std::string_view shown_role = role == "developer" && !style.knows_developer ? "system" : role;
  set_member(arena, shown, "role", Value::string(shown_role));
  if (has_calls && style.arguments_as_text) {
    const auto as_text = [&](Value given) {
      if (!given.is(Kind::string)) return jinja::to_json(arena, given);
      return given.is_true() ? given : Value::string("{}");
    };
    set_member(arena, shown, "tool_calls", with_arguments(arena, given_calls, as_text));
  }

  if (has_calls && !has_text && style.null_content_beside_calls) {
    set_member(arena, shown, "content", {});
  } else if (has_parts && style.roles_with_parts.contains(shown_role)) {
    std::vector<Value> parts;
    parts.reserve(texts.size());
    for (const std::string_view text : texts) {
      parts.push_back(arena.keep(Kind::dict, {Value::string("type"), Value::string("text"),
                                              Value::string("text"), Value::string(text)}));
    }
    set_member(arena, shown, "content", arena.keep(Kind::list, std::move(parts)));
  } else {
    set_member(arena, shown, "content", Value::string(joined_text(arena)));
  }
  return arena.keep(Kind::dict, std::move(shown));
}

Value ChatMessage::member(Arena& arena, std::string_view key) const {
  return member_of(arena, {Kind::dict, entries}, key);
}

std::string_view ChatMessage::joined_text(Arena& arena) const {
  std::string_view joined = texts.front();
  for (const std::string_view text : std::span(texts).subspan(1)) {
    joined = arena.concatenate(arena.concatenate(joined, "\n").text(), text).text();
  }
  return joined;
}

size_t ChatMessage::text_bytes() const {
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  return bytes;
}

void ChatMessage::keep_first(size_t bytes) {
  auto last = texts.begin();
  for (; last + 1 != texts.end() && last->size() < bytes; ++last) bytes -= last->size();
  while (bytes < last->size() && is_continuation_byte((*last)[bytes])) --bytes;
  *last = last->substr(0, bytes);
  texts.erase(last + 1, texts.end());
}

void ChatMessage::keep_last(size_t bytes) {
  auto first = texts.end() - 1;
  for (; first != texts.begin() && first->size() < bytes; --first) bytes -= first->size();
  if (first->size() > bytes) first->remove_prefix(first->size() - bytes);
  while (!first->empty() && is_continuation_byte(first->front())) first->remove_prefix(1);
  texts.erase(texts.begin(), first);
}

std::vector<ChatMessage> read_messages(Arena& arena, Value messages) {
  if (!messages.is(Kind::list) || !messages.is_true())
    jinja::fail("messages must be a list that is not empty");
  std::vector<ChatMessage> read;
  for (const Value message : messages.items()) read.push_back(read_message(arena, message, read.size()));
  return read;
}

Value messages_value(Arena& arena, const Chat& chat, const TemplateStyle& style) {
  std::vector<const ChatMessage*> ordered;
  ordered.reserve(chat.messages.size());
  for (const ChatMessage& message : chat.messages) ordered.push_back(&message);
  // If the prompt shows no call ids, only the order tells the model which result answers which call.
  if (!style.reads_call_ids && !chat.continue_final_message) sort_tool_results(arena, ordered);
  std::vector<Value> values;
  values.reserve(ordered.size());
  for (const ChatMessage* message : ordered) {
    if (style.text_apart_from_calls && message->given_calls.is_true() &&
        !jinja::strip(message->joined_text(arena)).empty()) {
      for (const ChatMessage& half : split_text_from_calls(*message))
        values.push_back(half.value(arena, style));
    } else {
      values.push_back(message->value(arena, style));
    }
  }
  return arena.keep(Kind::list, std::move(values));
}

Value function_of(Arena& arena, Value tool_or_call) {
  const Value function = member_of(arena, tool_or_call, "function");
  return function.is(Kind::dict) ? function : tool_or_call;
}

}  // namespace infer_dist::text
