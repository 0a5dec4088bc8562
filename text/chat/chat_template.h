#pragma once

#include <map>
#include <optional>
#include <string>

#include "text/chat/chat_messages.h"
#include "text/jinja/template.h"

namespace infer_dist {

// The texts of a model's files, each empty when absent.
struct ChatDocuments {
  std::string template_jinja;
  std::string template_json;
  std::string tokenizer_config;
  std::string special_tokens_map;
};

// The arguments of transformers' apply_chat_template.
struct Chat {
  std::vector<ChatMessage> messages;
  jinja::Value tools;                       // a list, or None
  std::span<const jinja::Value> variables;  // names and values in turn
  bool add_generation_prompt = true;
  bool continue_final_message = false;
};

// Turns chats into prompts, as transformers does. Several threads may use one object at once.
class ChatTemplate {
 public:
  // Throws InputError when the documents have no template, or a wrong one.
  explicit ChatTemplate(const ChatDocuments& documents);

  // `now` is in seconds since 1970. Throws jinja::TemplateError.
  std::string render(const Chat& chat, int64_t now) const;

 private:
  struct Variant {
    jinja::Template source;
    bool takes_parts = false;  // it knows what to do with content that is a list
  };

  void add_variant(std::string_view name, std::string_view source);
  std::string render_variant(const Variant& variant, const Chat& chat, int64_t now) const;

  std::optional<Variant> default_;
  std::optional<Variant> tool_use_;
  std::map<std::string, std::string> special_tokens_;  // by variable, such as bos_token
};

}  // namespace infer_dist
