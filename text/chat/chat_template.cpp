#include "text/chat/chat_template.h"

#include <algorithm>

#include "text/chat/chat_audit.h"
#include "text/jinja/access.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

// For continue_final_message: appended to the last message, to find where it ends in the prompt. The trailing
// space reveals whether the template trims messages.
constexpr std::string_view end_mark = "END_OF_THE_FINAL_MESSAGE ";

jinja::Value read_chat_file(jinja::Arena& arena, std::string_view name, std::string_view text) {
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

void cut_at_end_mark(jinja::Text& prompt, std::string_view final_text) {
  std::string& text = prompt.bytes;
  const size_t end = text.rfind(jinja::strip(end_mark));
  if (end == std::string::npos || jinja::find_text(text, jinja::strip(final_text)) == std::string::npos) {
    jinja::fail("continue_final_message is set, but the template leaves out some of the final message");
  }
  const std::string_view kept = std::string_view(text).substr(0, end);
  text.resize(text.compare(end, end_mark.size(), end_mark) == 0 ? end : jinja::strip_right(kept).size());
  std::erase_if(prompt.spans, [&](jinja::Span span) { return span.begin >= text.size(); });
  if (!prompt.spans.empty()) prompt.spans.back().end = std::min(prompt.spans.back().end, text.size());
}

}  // namespace

ChatTemplate::ChatTemplate(const ChatTemplateFiles& files) {
  jinja::Arena arena;
  const jinja::Value config = read_chat_file(arena, "tokenizer_config.json", files.tokenizer_config);
  const jinja::Value map = read_chat_file(arena, "special_tokens_map.json", files.special_tokens_map);
  if (jinja::member_of(arena, config, "sanitize_control_tokens").is_true()) {
    throw InputError("sanitize_control_tokens in tokenizer_config.json is not supported");
  }
  // special_tokens_map.json takes precedence, but transformers reads it only if the config has no
  // added_tokens_decoder.
  if (jinja::member_of(arena, config, "added_tokens_decoder").is(jinja::Kind::none)) {
    collect_special_tokens(arena, map, special_tokens_);
  }
  collect_special_tokens(arena, config, special_tokens_);

  jinja::Value found = jinja::Value::string(files.template_jinja);
  if (!found.is_true()) {
    found = jinja::member_of(arena, read_chat_file(arena, "chat_template.json", files.template_json),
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
  if (!files.tool_use_jinja.empty()) add_variant("tool_use", files.tool_use_jinja);
  if (!default_) throw InputError("none of the model's chat templates is named default");
}

void ChatTemplate::add_variant(std::string_view name, std::string_view source) {
  if (name != "default" && name != "tool_use") return;
  Variant& variant = (name == "default" ? default_ : tool_use_).emplace(Variant{jinja::Template(source)});
  variant.style = find_template_style(variant.source, [&](const Chat& sample, const TemplateStyle& style) {
    // The sample chats are tiny, so tight limits do. They keep a template that never ends from delaying
    // start-up.
    jinja::Arena arena({.steps = 1'000'000, .bytes = 16 << 20});
    return render_whole(arena, variant.source, style, sample, 0).bytes;
  });
  for (const char* token : {"bos_token", "eos_token", "pad_token"}) {
    if (special_tokens_.contains(token)) variant.style.markup.elsewhere += special_tokens_.at(token);
  }
}

const ChatTemplate::Variant& ChatTemplate::variant_for(const Chat& chat) const {
  const Variant& variant = chat.tools.is_true() && tool_use_ ? *tool_use_ : *default_;
  for (const auto& [name, value] : {std::pair("tools", chat.tools), {"documents", chat.documents}}) {
    if (!value.is_true() || variant.source.reads(name)) continue;
    throw jinja::TemplateError(jinja::TemplateError::Cause::unsupported,
                               "{} is not supported by this chat template, which would leave them out", name);
  }
  return variant;
}

ChatPrompt ChatTemplate::prompt(const Chat& chat, int64_t now) const {
  const Variant& variant = variant_for(chat);
  jinja::Arena arena;
  ChatAudit audit(arena, chat, variant.style);
  jinja::Text text = render_variant(arena, variant, chat, now);
  audit.see(text);
  if (const std::optional<Chat> padded = audit.padded_chat()) {
    audit.see(render_variant(arena, variant, *padded, now));
  }
  audit.check(variant.source);
  std::vector<ChatPrompt::UntrustedSpan> untrusted = audit.untrusted_spans_in(text);
  return {std::move(text.bytes), std::move(untrusted), &variant.style.markup};
}

std::string ChatTemplate::render(const Chat& chat, int64_t now) const {
  jinja::Arena arena;
  return render_variant(arena, variant_for(chat), chat, now).bytes;
}

jinja::Text ChatTemplate::render_variant(jinja::Arena& arena, const Variant& variant, const Chat& chat,
                                         int64_t now) const {
  if (!chat.continue_final_message) return render_whole(arena, variant.source, variant.style, chat, now);
  const std::string_view final_text = chat.messages.back().texts.back();
  Chat marked = chat;
  marked.messages.back().texts.back() = arena.concatenate(final_text, end_mark).text();
  jinja::Text text = render_whole(arena, variant.source, variant.style, marked, now);
  cut_at_end_mark(text, final_text);
  return text;
}

jinja::Text ChatTemplate::render_whole(jinja::Arena& arena, const jinja::Template& source,
                                       const TemplateStyle& style, const Chat& chat, int64_t now) const {
  // If a name is defined twice, the first definition wins.
  std::vector<jinja::Value> variables;
  const auto define = [&](std::string_view name, jinja::Value value) {
    variables.insert(variables.end(), {jinja::Value::string(name), value});
  };
  define("messages", messages_value(arena, chat, style));
  const bool needs_list =
      chat.documents.is_true() ? style.needs_tools_list_beside_documents : style.needs_tools_list;
  define("tools", needs_list && !chat.tools.is_true() ? arena.keep(jinja::Kind::list, {}) : chat.tools);
  define("documents", chat.documents);
  define("add_generation_prompt", jinja::Value::boolean(chat.add_generation_prompt));
  variables.insert(variables.end(), chat.variables.begin(), chat.variables.end());
  for (const auto& [name, token] : special_tokens_) define(name, jinja::Value::string(token));
  return source.render(arena, variables, now);
}

}  // namespace infer_dist::text
