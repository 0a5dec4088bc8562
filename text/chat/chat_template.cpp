#include "text/chat/chat_template.h"

#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist {
namespace {

// Added to a message to see where it ends in the prompt. The space shows whether the template trims it.
constexpr std::string_view end_mark = "END_OF_THE_FINAL_MESSAGE ";

jinja::Value read_chat_document(jinja::Arena& arena, std::string_view name, std::string_view text) {
  const std::optional<jinja::Value> document = jinja::read_json(arena, text.empty() ? "{}" : text);
  if (!document || !document->is(jinja::Kind::dict)) throw InputError("{} is not a JSON object", name);
  return *document;
}

void collect_special_tokens(jinja::Arena& arena, jinja::Value document,
                            std::map<std::string, std::string>& tokens) {
  for (const jinja::Value object : {document, jinja::member_of(arena, document, "extra_special_tokens")}) {
    if (!object.is(jinja::Kind::dict)) continue;
    for (const jinja::Value pair : jinja::pairs_of(object)) {
      const std::string_view name = pair.items()[0].text();
      jinja::Value token = pair.items()[1];
      if (token.is(jinja::Kind::dict)) token = jinja::member_of(arena, token, "content");
      if (name.ends_with("_token") && token.is(jinja::Kind::string)) tokens.emplace(name, token.text());
    }
  }
}

void cut_at_end_mark(std::string& prompt, std::string_view final_text) {
  const size_t end = prompt.rfind(jinja::strip(end_mark));
  if (end == std::string::npos || jinja::find_text(prompt, jinja::strip(final_text)) == std::string::npos) {
    jinja::fail("continue_final_message is set, but the template leaves out some of the final message");
  }
  const std::string_view kept = std::string_view(prompt).substr(0, end);
  prompt.resize(prompt.compare(end, end_mark.size(), end_mark) == 0 ? end : jinja::strip_right(kept).size());
}

}  // namespace

ChatTemplate::ChatTemplate(const ChatDocuments& documents) {
  jinja::Arena arena;
  const jinja::Value config = read_chat_document(arena, "tokenizer_config.json", documents.tokenizer_config);
  const jinja::Value map = read_chat_document(arena, "special_tokens_map.json", documents.special_tokens_map);
  if (jinja::member_of(arena, config, "sanitize_control_tokens").is_true()) {
    throw InputError("sanitize_control_tokens in tokenizer_config.json is not supported");
  }
  // The first to name a token counts. transformers reads the map only beside a config of the older kind.
  if (jinja::member_of(arena, config, "added_tokens_decoder").is(jinja::Kind::none)) {
    collect_special_tokens(arena, map, special_tokens_);
  }
  collect_special_tokens(arena, config, special_tokens_);

  jinja::Value found = jinja::Value::string(documents.template_jinja);
  if (!found.is_true()) {
    found = jinja::member_of(arena, read_chat_document(arena, "chat_template.json", documents.template_json),
                             "chat_template");
  }
  if (!found.is_true()) found = jinja::member_of(arena, config, "chat_template");
  if (!found.is_true()) throw InputError("the model has no chat template");
  const auto text_of = [](jinja::Value value) {
    if (!value.is(jinja::Kind::string))
      throw InputError("chat_template must be a string, or a list of names and templates");
    return value.text();
  };
  if (found.is(jinja::Kind::list)) {
    for (const jinja::Value named : found.items()) {
      add_variant(text_of(jinja::member_of(arena, named, "name")),
                  text_of(jinja::member_of(arena, named, "template")));
    }
  } else {
    add_variant("default", text_of(found));
  }
  if (!default_) throw InputError("none of the model's chat templates is named default");
}

void ChatTemplate::add_variant(std::string_view name, std::string_view source) {
  if (name != "default" && name != "tool_use") return;
  Variant& variant =
      (name == "default" ? default_ : tool_use_).emplace(Variant{jinja::Template(source), true});
  // A template that expects a string fails on a list, or skips it, or prints it as Python would.
  const jinja::Value user = jinja::Value::string("user");
  const ChatMessage probe{user.text(), {end_mark}, true, {jinja::Value::string("role"), user}};
  const jinja::Value no_tools(jinja::Kind::list, std::span<const jinja::Value>());
  try {
    const std::string prompt =
        render_variant(variant, {{probe}, name == "default" ? jinja::Value() : no_tools}, 0);
    const size_t at = prompt.find(jinja::strip(end_mark));
    const std::string_view before = std::string_view(prompt).substr(0, at);
    variant.takes_parts =
        at != std::string::npos && !before.ends_with("'text': '") && !before.ends_with(R"("text": ")");
  } catch (const jinja::TemplateError&) {
    variant.takes_parts = false;
  }
}

std::string ChatTemplate::render(const Chat& chat, int64_t now) const {
  const bool has_tools = chat.tools.is_true();
  const Variant& variant = has_tools && tool_use_ ? *tool_use_ : *default_;
  if (has_tools && !variant.source.reads("tools")) {
    throw jinja::TemplateError(jinja::TemplateError::Cause::unsupported,
                               "tools is not supported by this chat template, which would leave them out");
  }
  if (!chat.continue_final_message) return render_variant(variant, chat, now);

  const std::string_view final_text = chat.messages.back().texts.back();
  const std::string marked_text = std::string(final_text).append(end_mark);
  Chat marked = chat;
  marked.messages.back().texts.back() = marked_text;
  std::string prompt = render_variant(variant, marked, now);
  cut_at_end_mark(prompt, final_text);
  return prompt;
}

std::string ChatTemplate::render_variant(const Variant& variant, const Chat& chat, int64_t now) const {
  jinja::Arena arena;
  std::vector<jinja::Value> messages;
  messages.reserve(chat.messages.size());
  for (const ChatMessage& message : chat.messages)
    messages.push_back(message.value(arena, variant.takes_parts));

  // Of equal names, the first counts.
  std::vector<jinja::Value> variables;
  const auto define = [&](std::string_view name, jinja::Value value) {
    variables.insert(variables.end(), {jinja::Value::string(name), value});
  };
  define("messages", {jinja::Kind::list, messages});
  define("tools", chat.tools);
  define("add_generation_prompt", jinja::Value::boolean(chat.add_generation_prompt));
  variables.insert(variables.end(), chat.variables.begin(), chat.variables.end());
  define("documents", {});
  for (const auto& [name, token] : special_tokens_) define(name, jinja::Value::string(token));
  return variant.source.render(arena, variables, now);
}

}  // namespace infer_dist
