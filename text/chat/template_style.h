#pragma once

#include <functional>
#include <set>
#include <string>

#include "text/chat/chat_messages.h"
#include "text/jinja/template.h"

namespace infer_dist {

// What a template writes between messages. It tells which added tokens open or close a turn.
struct TurnMarkup {
  std::string before_user;  // from the end of an assistant's text to the next user's
  std::string after_user;   // from there to the next assistant's text
  std::string elsewhere;    // around a system message, before a tool's result, and BOS, EOS and padding

  bool has_token(std::string_view token, bool special) const;
};

// The form of messages that a template was written for. Templates do not declare it, so it is found by
// rendering sample chats, once.
struct TemplateStyle {
  std::set<std::string, std::less<>> roles_with_parts;  // whose content may be a list; others get a string
  bool knows_developer = false;                         // else that role is shown as `system`
  bool needs_tools_list = false;                        // without tools it needs [], and fails on None
  bool needs_tools_list_beside_documents = false;       // the same, for chats with documents
  bool arguments_as_text = false;                       // of calls: JSON text, and not the object
  bool null_content_beside_calls = false;               // it shows calls only if the content is None
  bool text_apart_from_calls = false;  // it shows one or the other, so a message with both becomes two
  bool rejects_reasoning_beside_text_and_calls = false;
  bool reads_call_ids = false;
  TurnMarkup markup;
};

// `render` gives the prompt of a chat under a style, or throws jinja::TemplateError.
using StyledRenderer = std::function<std::string(const Chat&, const TemplateStyle&)>;
TemplateStyle find_template_style(const jinja::Template& source, const StyledRenderer& render);

}  // namespace infer_dist
