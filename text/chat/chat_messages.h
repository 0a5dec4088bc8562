#pragma once

#include <string>
#include <vector>

#include "text/jinja/arena.h"

namespace infer_dist {

struct TemplateStyle;

// One of a request's messages. It points into the arena that it was read in.
struct ChatMessage {
  std::string_view role;
  std::vector<std::string_view> texts;  // of its content; at least one
  bool has_parts = false;               // the content was a list
  std::vector<jinja::Value> entries;    // its keys and values, among which `texts` replaces the content
  jinja::Value given_calls;             // tool_calls, before their arguments were parsed for `entries`

  // The message as a dict, in the form that a template of this style expects.
  jinja::Value value(jinja::Arena& arena, const TemplateStyle& style) const;
  // None if the key is absent.
  jinja::Value member(jinja::Arena& arena, std::string_view key) const;
  // The texts, with newlines between them.
  std::string_view joined_text(jinja::Arena& arena) const;

  size_t text_bytes() const;
  // These drop the content's end or its beginning, and leave whole characters of at most this many bytes.
  void keep_first(size_t bytes);
  void keep_last(size_t bytes);
};

// The arguments of transformers' apply_chat_template.
struct Chat {
  std::vector<ChatMessage> messages;
  jinja::Value tools;                       // a list, or None
  std::span<const jinja::Value> variables;  // names and values in turn
  bool add_generation_prompt = true;
  bool continue_final_message = false;
  jinja::Value documents;  // a list, or None
};

// Checks messages in OpenAI's form, and brings them into the form that templates are written for. Throws
// jinja::TemplateError.
std::vector<ChatMessage> read_messages(jinja::Arena& arena, jinja::Value messages);

// The `messages` variable for a template of this style.
jinja::Value messages_value(jinja::Arena& arena, const Chat& chat, const TemplateStyle& style);

// The dict that has the name of a tool or a call. transformers also takes it without OpenAI's wrapper.
jinja::Value function_of(jinja::Arena& arena, jinja::Value tool_or_call);

}  // namespace infer_dist
