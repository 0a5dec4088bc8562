#pragma once

#include <functional>
#include <set>
#include <string>

#include "text/chat/chat_messages.h"
#include "text/jinja/template.h"

// Probes a chat template with sample chats, to find out how it wants its messages and how it marks turns.

namespace infer_dist::text {

// The text that a template writes between messages, which tells which added tokens open or close a turn.
struct TurnMarkup {
  std::string before_user;  // between an assistant's text and the next user's text
  std::string after_user;   // between a user's text and the assistant's reply
  std::string elsewhere;    // around a system message and before a tool result; also BOS, EOS and padding

  bool has_token(std::string_view token, bool special) const;
};

// The quirks of a template. Templates do not declare them, so they are probed once, when the model loads.
struct TemplateStyle {
  std::set<std::string, std::less<>> roles_with_parts;  // roles whose content may be a list of parts
  bool knows_developer = false;                    // if false, the role `developer` is passed as `system`
  bool needs_tools_list = false;                   // `tools` must be [] rather than None when there are none
  bool needs_tools_list_beside_documents = false;  // the same, when the chat has documents
  bool arguments_as_text = false;          // a call's arguments must be JSON text rather than an object
  bool null_content_beside_calls = false;  // it shows tool calls only if the content is None
  // The template shows a message's text or its tool calls but not both, so a message with both is split in
  // two.
  bool text_apart_from_calls = false;
  bool rejects_reasoning_beside_text_and_calls = false;
  bool reads_call_ids = false;
  TurnMarkup markup;
};

// Renders a chat under the given style, or throws jinja::TemplateError.
using StyledRenderer = std::function<std::string(const Chat&, const TemplateStyle&)>;
TemplateStyle find_template_style(const jinja::Template& source, const StyledRenderer& render);

}  // namespace infer_dist::text
