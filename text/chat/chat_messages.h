#pragma once

#include <string>
#include <vector>

#include "text/jinja/arena.h"

// Reads chat messages in OpenAI's format, and converts them to the variables that a chat template expects.

namespace infer_dist::text {

struct TemplateStyle;

// One message of a request. Its views point into the arena in which it was read.
struct ChatMessage {
  std::string_view role;
  std::vector<std::string_view> texts;  // the text of each content part; never empty
  bool has_parts = false;               // the content was a list of parts
  std::vector<jinja::Value> entries;    // alternating keys and values; `texts` overrides "content"
  jinja::Value given_calls;             // tool_calls as given; in `entries` their arguments are parsed

  // The message as a dict, in the form that a template of this style expects.
  jinja::Value value(jinja::Arena& arena, const TemplateStyle& style) const;
  // Returns None if the key is absent.
  jinja::Value member(jinja::Arena& arena, std::string_view key) const;
  // The content parts, joined by newlines.
  std::string_view joined_text(jinja::Arena& arena) const;

  size_t text_bytes() const;
  // Truncate the content to its first or last `bytes` bytes, without splitting a character.
  void keep_first(size_t bytes);
  void keep_last(size_t bytes);
};

// The arguments of transformers' apply_chat_template.
struct Chat {
  std::vector<ChatMessage> messages;
  jinja::Value tools;                       // a list, or None
  std::span<const jinja::Value> variables;  // chat_template_kwargs, as alternating names and values
  bool add_generation_prompt = true;
  bool continue_final_message = false;
  jinja::Value documents;  // a list, or None
};

// Validates messages in OpenAI's format and normalises them. Throws jinja::TemplateError.
std::vector<ChatMessage> read_messages(jinja::Arena& arena, jinja::Value messages);

// The `messages` variable for a template of this style.
jinja::Value messages_value(jinja::Arena& arena, const Chat& chat, const TemplateStyle& style);

// The "function" member of a tool or a call. As in transformers, that wrapper may be left out.
jinja::Value function_of(jinja::Arena& arena, jinja::Value tool_or_call);

}  // namespace infer_dist::text
