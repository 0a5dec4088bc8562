#pragma once

#include <map>
#include <optional>
#include <string>

#include "text/chat/chat_messages.h"
#include "text/chat/chat_tokens.h"
#include "text/chat/template_style.h"
#include "text/jinja/template.h"

namespace infer_dist {

// The texts of a model's files, each empty when absent.
struct ChatTemplateFiles {
  std::string template_jinja;
  std::string template_json;
  std::string tokenizer_config;
  std::string special_tokens_map;
};

// Turns chats into prompts, as transformers does. Several threads may use one object at once.
class ChatTemplate {
 public:
  // Throws InputError when the documents have no template, or a wrong one.
  explicit ChatTemplate(const ChatTemplateFiles& files);

  // For a request. `now` is in seconds since 1970. Throws jinja::TemplateError, also if the template leaves
  // out any of the chat's messages, calls, tools or documents.
  ChatPrompt prompt(const Chat& chat, int64_t now) const;

  // The same text without that check, for finding out what the template writes.
  std::string render(const Chat& chat, int64_t now) const;

 private:
  struct Variant {
    jinja::Template source;
    TemplateStyle style;
  };

  void add_variant(std::string_view name, std::string_view source);
  const Variant& variant_for(const Chat& chat) const;
  jinja::Text render_variant(jinja::Arena& arena, const Variant& variant, const Chat& chat,
                             int64_t now) const;
  // Ignores continue_final_message.
  jinja::Text render_whole(jinja::Arena& arena, const jinja::Template& source, const TemplateStyle& style,
                           const Chat& chat, int64_t now) const;

  std::optional<Variant> default_;
  std::optional<Variant> tool_use_;
  std::map<std::string, std::string> special_tokens_;  // by variable, such as bos_token
};

}  // namespace infer_dist
