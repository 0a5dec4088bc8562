#pragma once

#include <vector>

#include "text/jinja/arena.h"

namespace infer_dist {

// One of a request's messages. It points into the arena that it was read in.
struct ChatMessage {
  std::string_view role;
  std::vector<std::string_view> texts;  // of its content; at least one
  bool has_parts = false;               // the content was a list
  std::vector<jinja::Value> entries;    // its keys and values, among which `texts` replaces the content

  // For a template. The texts of parts are joined by newlines unless `keep_parts`.
  jinja::Value value(jinja::Arena& arena, bool keep_parts) const;

  size_t text_bytes() const;
  // Drops the content's beginning, and leaves whole characters of at most this many bytes.
  void keep_last(size_t bytes);
};

// Checks messages in OpenAI's form, and brings them into the form that templates are written for. Throws
// jinja::TemplateError.
std::vector<ChatMessage> read_messages(jinja::Arena& arena, jinja::Value messages);

}  // namespace infer_dist
