#pragma once

#include <map>
#include <optional>
#include <string>

#include "text/chat/chat_messages.h"
#include "text/chat/chat_tokens.h"
#include "text/chat/template_style.h"
#include "text/jinja/template.h"

// A model's chat template: finds it in the model's files, and renders chats with it.

namespace infer_dist::text {

// The contents of the model files that matter for chats. Each is empty if the file is missing.
struct ChatTemplateFiles {
  std::string template_jinja;
  std::string template_json;
  std::string tokenizer_config;
  std::string special_tokens_map;
  std::string tool_use_jinja;  // additional_chat_templates/tool_use.jinja
};

// Renders chats as transformers' apply_chat_template does. Thread-safe.
class ChatTemplate {
 public:
  // Throws InputError if the files have no template, or one that does not parse.
  explicit ChatTemplate(const ChatTemplateFiles& files);

  // Renders a request's chat. `now` is in seconds since 1970. Throws jinja::TemplateError if rendering fails,
  // or if the template leaves out any message, tool call, tool or document.
  ChatPrompt prompt(const Chat& chat, int64_t now) const;

  // Renders without checking for omissions. Used to probe what the template writes.
  std::string render(const Chat& chat, int64_t now) const;

  // Whether the template that renders this chat uses the variable.
  bool reads(const Chat& chat, std::string_view variable) const {
    return variant_for(chat).source.reads(variable);
  }

 private:
  struct Variant {
    jinja::Template source;
    TemplateStyle style;
  };

  void add_variant(std::string_view name, std::string_view source);
  const Variant& variant_for(const Chat& chat) const;
  jinja::Text render_variant(jinja::Arena& arena, const Variant& variant, const Chat& chat,
                             int64_t now) const;
  // Renders all messages to their end, ignoring continue_final_message.
  jinja::Text render_whole(jinja::Arena& arena, const jinja::Template& source, const TemplateStyle& style,
                           const Chat& chat, int64_t now) const;

  std::optional<Variant> default_;
  std::optional<Variant> tool_use_;
  std::map<std::string, std::string> special_tokens_;  // by variable name, such as bos_token
};

}  // namespace infer_dist::text
