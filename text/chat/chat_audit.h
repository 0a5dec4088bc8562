#pragma once

#include <optional>

#include "text/chat/chat_tokens.h"
#include "text/chat/template_style.h"

namespace infer_dist::text {

// Checks that a rendered prompt contains everything that the chat request gave. Templates silently skip
// whatever they have no branch for. So the audit tags each string of the chat with an origin (see
// jinja/origins.h), and looks for those tags in the output. A string counts as present if even one of its
// bytes appears, since templates trim text and strip old reasoning.
class ChatAudit {
 public:
  // Tags the chat's strings. The chat must then be rendered in the same arena. Throws jinja::TemplateError.
  ChatAudit(jinja::Arena& arena, const Chat& chat, const TemplateStyle& style);

  // Records which origins appear in a rendered prompt.
  void see(const jinja::Text& prompt);

  // If some content is missing, returns a copy of the chat with a letter added to both ends of that content,
  // to be rendered again. If the letter then appears, the template does have a place for the message and
  // removed its text on purpose, as with a reply that is only reasoning or a switch such as /no_think.
  std::optional<Chat> padded_chat();

  // Throws jinja::TemplateError for the first required item that has not been seen.
  void check(const jinja::Template& source) const;

  // The byte ranges of a prompt that came from the request rather than from the template.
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
  // A part of the chat that is tracked. An origin is an index into `items_`.
  struct Item {
    Type type = Type::other;
    size_t index = 0;       // which message, tool or document
    size_t position = 0;    // which content part or tool call of that message
    std::string_view name;  // the name of the member or argument
    size_t parent = 0;      // another item that counts as seen whenever this one is
    bool is_reply = false;
    bool required = false;
    bool seen = false;
  };

  // Tags all strings in `value` that have no origin yet. Returns false if they are all blank.
  bool mark(jinja::Value value, size_t origin);
  // Adds an item for `value`, which must appear in the prompt unless it is blank. Returns its origin.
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

}  // namespace infer_dist::text
