#include "text/chat/chat_audit.h"

#include <algorithm>
#include <map>

#include "core/base/format.h"
#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

// The origins of the first two items, which stand for text that a prompt may leave out.
constexpr size_t optional_origin = 0;
constexpr size_t reasoning_origin = 1;

constexpr std::string_view openai_roles[] = {"system", "developer", "user", "assistant", "tool"};
// Message members of OpenAI, Ollama and some model makers that would change the answer, and so must not be
// dropped.
constexpr std::string_view meaningful_members[] = {"audio", "function_call", "images", "tool_responses",
                                                   "tools"};
// The APIs of Mistral, DeepSeek and Kimi use these members to continue a message.
constexpr std::string_view continuing_members[] = {"partial", "prefix"};

// The roles with several participants, whom only `name` tells apart. Tool results do not count, since their
// call names the tool.
std::set<std::string_view> roles_with_several_names(jinja::Arena& arena, const Chat& chat) {
  std::set<std::string_view> roles;
  std::map<std::string_view, std::string_view> first_names;
  for (const ChatMessage& message : chat.messages) {
    const jinja::Value name = message.member(arena, "name");
    if (!name.is(jinja::Kind::string) || message.role == "tool") continue;
    if (first_names.emplace(message.role, name.text()).first->second != name.text())
      roles.insert(message.role);
  }
  return roles;
}

bool is_plain_word(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char letter) { return (letter >= 'a' && letter <= 'z') || letter == '_'; });
}

}  // namespace

ChatAudit::ChatAudit(jinja::Arena& arena, const Chat& chat, const TemplateStyle& style)
    : arena_(arena), chat_(chat), style_(style), items_{{}, {.is_reply = true}} {
  const std::set<std::string_view> named_roles = roles_with_several_names(arena, chat);
  for (size_t index = 0; index < chat.messages.size(); ++index) {
    add_message(index, named_roles.contains(chat.messages[index].role));
  }
  if (chat.tools.is(jinja::Kind::list)) {
    for (size_t index = 0; const jinja::Value tool : chat.tools.items()) add_tool(index++, tool);
  }
  if (chat.documents.is(jinja::Kind::list)) {
    for (size_t index = 0; const jinja::Value document : chat.documents.items())
      add_document(index++, document);
  }
}

bool ChatAudit::mark(jinja::Value value, size_t origin) {
  const jinja::Arena::DepthGuard guard(arena_);
  if (value.is(jinja::Kind::string)) {
    arena_.mark(value.text(), origin);
    return !jinja::strip_left(value.text()).empty();
  }
  if (!value.is(jinja::Kind::list, jinja::Kind::tuple, jinja::Kind::dict)) return false;
  bool has_words = false;
  for (const jinja::Value item : value.items()) has_words = mark(item, origin) || has_words;
  return has_words;
}

size_t ChatAudit::require(Item item, jinja::Value value) {
  item.required = mark(value, items_.size());
  items_.push_back(item);
  return items_.size() - 1;
}

void ChatAudit::add_message(size_t index, bool needs_name) {
  const ChatMessage& message = chat_.messages[index];
  const bool is_reply = message.role == "assistant";
  const bool is_continued = chat_.continue_final_message && index + 1 == chat_.messages.size();
  for (size_t part = 0; part < message.texts.size(); ++part) {
    require({.type = Type::content, .index = index, .position = part, .is_reply = is_reply},
            jinja::Value::string(message.texts[part]));
  }
  if (message.given_calls.is_true()) {
    add_calls(index, style_.arguments_as_text ? message.given_calls : message.member(arena_, "tool_calls"));
  }
  // Reasoning is only required in a continued message. Templates drop that of finished messages on purpose.
  const jinja::Value reasoning = message.member(arena_, "reasoning");
  if (is_continued) {
    require({.type = Type::member, .index = index, .name = "reasoning", .is_reply = is_reply}, reasoning);
  } else if (is_reply) {
    mark(reasoning, reasoning_origin);
  }

  for (const jinja::Value pair : jinja::pairs_of({jinja::Kind::dict, message.entries})) {
    const std::string_view key = pair.items()[0].text();
    const jinja::Value value = pair.items()[1];
    if (std::ranges::count(continuing_members, key) > 0 && value.is_true() && !is_continued) {
      throw jinja::TemplateError(jinja::TemplateError::Cause::unsupported,
                                 "messages[{}].{} is not supported: send continue_final_message", index, key);
    }
    if (std::ranges::count(meaningful_members, key) > 0 || (key == "name" && needs_name)) {
      require({.type = Type::member, .index = index, .name = key}, value);
    } else if (key == "role") {
      if (std::ranges::count(openai_roles, message.role) == 0)
        require({.type = Type::role, .index = index}, value);
    } else if (key != "content") {
      mark(pair, optional_origin);
    }
  }
}

void ChatAudit::add_calls(size_t index, jinja::Value calls) {
  for (size_t position = 0; const jinja::Value call : calls.items()) {
    const jinja::Value function = function_of(arena_, call);
    Item item{.type = Type::call, .index = index, .position = position++};
    // Any argument that is seen counts for its call: some templates show only the code of a Python call,
    // without its name.
    item.parent = require(item, jinja::member_of(arena_, function, "name"));
    item.type = Type::argument;
    const jinja::Value arguments = jinja::member_of(arena_, function, "arguments");
    if (arguments.is(jinja::Kind::dict)) {
      for (const jinja::Value pair : jinja::pairs_of(arguments)) {
        // Some templates write a null argument by leaving it out.
        if (pair.items()[1].is(jinja::Kind::none)) continue;
        item.name = pair.items()[0].text();
        require(item, pair);
      }
    } else {
      require(item, arguments);
    }
  }
  mark(calls, optional_origin);
}

void ChatAudit::add_tool(size_t index, jinja::Value tool) {
  const jinja::Value function = function_of(arena_, tool);
  require({.type = Type::tool, .index = index}, jinja::member_of(arena_, function, "name"));
  require({.type = Type::tool_member, .index = index}, jinja::member_of(arena_, function, "description"));
  // Many templates turn the schema into a function signature, so only the parameters' names are required.
  const jinja::Value parameters =
      jinja::member_of(arena_, jinja::member_of(arena_, function, "parameters"), "properties");
  if (parameters.is(jinja::Kind::dict)) {
    for (const jinja::Value pair : jinja::pairs_of(parameters)) {
      require({.type = Type::tool_member, .index = index, .name = pair.items()[0].text()}, pair.items()[0]);
    }
  }
  mark(tool, optional_origin);
}

void ChatAudit::add_document(size_t index, jinja::Value document) {
  const size_t text =
      require({.type = Type::document_text, .index = index}, jinja::member_of(arena_, document, "text"));
  const size_t whole = require({.type = Type::document, .index = index}, document);
  items_[text].parent = whole;
}

void ChatAudit::see(const jinja::Text& prompt) {
  for (const jinja::Span span : prompt.spans) {
    items_[span.origin].seen = true;
    items_[items_[span.origin].parent].seen = true;
  }
}

std::optional<Chat> ChatAudit::padded_chat() {
  std::optional<Chat> padded;
  for (size_t origin = 0; origin < items_.size(); ++origin) {
    const Item& item = items_[origin];
    if (item.type != Type::content || !item.required || item.seen) continue;
    if (!padded) padded = chat_;
    const std::string_view letter = arena_.keep("x").text();
    arena_.mark(letter, origin);
    std::string_view& text = padded->messages[item.index].texts[item.position];
    text = arena_.concatenate(arena_.concatenate(letter, text).text(), letter).text();
  }
  return padded;
}

std::vector<ChatPrompt::UntrustedSpan> ChatAudit::untrusted_spans_in(const jinja::Text& prompt) const {
  std::vector<ChatPrompt::UntrustedSpan> untrusted;
  untrusted.reserve(prompt.spans.size());
  for (const jinja::Span span : prompt.spans) {
    const Item& item = items_[span.origin];
    // Trust a role that is a plain word, since templates build special tokens from it, as in '<|' + role +
    // '|>'.
    if (item.type == Type::role && is_plain_word(chat_.messages[item.index].role)) continue;
    untrusted.push_back({span.begin, span.end, item.is_reply});
  }
  return untrusted;
}

void ChatAudit::check(const jinja::Template& source) const {
  for (const Item& item : items_) {
    if (!item.required || item.seen) continue;
    // A template that has a branch for a role need not print the role's name. Some compare it in lower case.
    if (item.type == Type::role) {
      const std::string_view role = chat_.messages[item.index].role;
      if (source.mentions(role) || source.mentions(jinja::change_case(role, jinja::Casing::lower))) continue;
    }
    throw jinja::TemplateError(jinja::TemplateError::Cause::unsupported, "the chat template leaves out {}",
                               describe(item, source));
  }
}

std::string ChatAudit::describe_content(const Item& item, const jinja::Template& source) const {
  const ChatMessage& message = chat_.messages[item.index];
  const bool shows_other_part = std::ranges::any_of(items_, [&](const Item& other) {
    return other.type == Type::content && other.index == item.index && other.seen;
  });
  if (shows_other_part) {
    return fmt::format("messages[{}].content[{}]: it shows only some of the parts", item.index,
                       item.position);
  }
  if (message.given_calls.is_true()) {
    return fmt::format("messages[{}].content: it shows no content beside these tool calls", item.index);
  }
  const bool knows_role =
      source.mentions(message.role) || (message.role == "developer" && source.mentions("system"));
  return fmt::format("messages[{}]: {} the role {}", item.index,
                     knows_role ? "at this place in a chat it does not show" : "it does not know",
                     quote(message.role));
}

std::string ChatAudit::describe(const Item& item, const jinja::Template& source) const {
  const std::string call = fmt::format("messages[{}].tool_calls[{}]", item.index, item.position);
  switch (item.type) {
    case Type::content: return describe_content(item, source);
    case Type::role:
      return fmt::format("the role of messages[{}]: it does not know the role {}", item.index,
                         quote(chat_.messages[item.index].role));
    case Type::member:
      return fmt::format(
          "messages[{}].{}{}", item.index, item.name,
          item.name == "name" ? ", which tells the participants apart; put it in the content" : "");
    case Type::call:
      // The items are checked in order, so an earlier call of this message was seen.
      if (item.position > 0) return call + ": it does not show so many calls in one message";
      if (!source.mentions("tool_calls")) return call + ": it does not know tool calls";
      return call + (chat_.messages[item.index].text_bytes() > 0
                         ? ": it shows no tool calls beside this content"
                         : ": it shows no tool calls in this message");
    case Type::argument:
      return item.name.empty() ? "the arguments of " + call
                               : fmt::format("the argument {} of {}", quote(item.name), call);
    case Type::tool: return fmt::format("tools[{}]", item.index);
    case Type::tool_member:
      return item.name.empty() ? fmt::format("the description of tools[{}]", item.index)
                               : fmt::format("the parameter {} of tools[{}]", quote(item.name), item.index);
    case Type::document_text: return fmt::format("documents[{}].text", item.index);
    default: return fmt::format("documents[{}]", item.index);
  }
}

}  // namespace infer_dist::text
