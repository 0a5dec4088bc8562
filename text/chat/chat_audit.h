#pragma once

#include <optional>

#include "text/chat/chat_tokens.h"
#include "text/chat/template_style.h"

namespace infer_dist {

// Checks that a prompt has everything that its chat gave. Templates skip in silence what they have no branch
// for, so the audit gives every string of the chat an origin (see jinja/origins.h) and looks for these among
// the prompt's spans. One byte of a string is enough, since templates trim texts and strip old reasoning.
class ChatAudit {
 public:
  // The chat must then be rendered in the same arena. Throws jinja::TemplateError.
  ChatAudit(jinja::Arena& arena, const Chat& chat, const TemplateStyle& style);

  // Records the origins that a prompt shows.
  void see(const jinja::Text& prompt);

  // If some content has not been seen, the chat with a letter added to both ends of that content. A template
  // that shows the letter has a place for the message, and removed its text on purpose, as it may with a
  // reply that is only reasoning or with a switch such as /no_think.
  std::optional<Chat> padded_chat();

  // Throws jinja::TemplateError for the first thing that has not been seen.
  void check(const jinja::Template& source) const;

  // The spans of a prompt that are the request's data.
  std::vector<ChatPrompt::UntrustedSpan> untrusted_spans_in(const jinja::Text& prompt) const;

 private:
  enum class Type {
    other,
    content,
    role,
    member,
    call,
    argument,
    tool,
    tool_member,
    document,
    document_text
  };
  // An origin is an index among these.
  struct Item {
    Type type = Type::other;
    size_t index = 0;       // of the message, tool or document
    size_t position = 0;    // of the part or the call in its message
    std::string_view name;  // of the member or the argument
    size_t parent = 0;      // an item that counts as seen when this one is
    bool is_reply = false;
    bool required = false;
    bool seen = false;
  };

  // Gives the strings in `value` that have no origin yet this one. False if all are blank.
  bool mark(jinja::Value value, size_t origin);
  // Adds an item that must be seen, unless `value` is blank, and returns its origin.
  size_t require(Item item, jinja::Value value);
  void add_message(size_t index, bool needs_name);
  void add_calls(size_t index, jinja::Value calls);
  void add_tool(size_t index, jinja::Value tool);
  void add_document(size_t index, jinja::Value document);
  std::string describe_content(const Item& item, const jinja::Template& source) const;
  std::string describe(const Item& item, const jinja::Template& source) const;

  jinja::Arena& arena_;
  const Chat& chat_;
  const TemplateStyle& style_;
  std::vector<Item> items_;
};

}  // namespace infer_dist
