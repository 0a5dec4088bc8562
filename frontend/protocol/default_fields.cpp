#include "frontend/protocol/default_fields.h"

#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/protocol/extra_body.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_fields.h"

namespace infer_dist::frontend {
namespace {

bool is_constraint_field(std::string_view name) {
  return name == "response_format" || name == "structured_outputs" ||
         (name.starts_with("guided_") && name != "guided_decoding_backend");
}

// Whether the body has the field, or another that says the same in a different way.
bool gives_field(const nlohmann::json& body, const std::string& name) {
  if (!is_constraint_field(name)) return static_cast<bool>(Field::of(body, name));
  for (const auto& [key, value] : body.items()) {
    if (is_constraint_field(key) && !value.is_null()) return true;
  }
  return false;
}

// Readers of an object's text take the last of duplicate keys, so this also replaces a member.
void append_member(std::string& object, std::string_view name, std::string_view value) {
  object.resize(object.rfind('}'));
  if (trim_json_space(object) != "{") object += ',';
  append_json_string(object, name);
  object += fmt::format(":{}}}", value);
}

}  // namespace

DefaultFields::DefaultFields(std::string_view flag) try : text_(flag.empty() ? "{}" : flag) {
  nlohmann::json fields = parse_json_object(text_);
  if (Field::of(fields, "extra_body")) {
    const MergedBody merged({fields, text_});
    fields = merged.body().fields;
    text_ = merged.body().text;
  }
  fields.erase("extra_body");
  // The two names mean the same, and the newer one wins.
  if (Field::of(fields, "max_completion_tokens")) fields["max_tokens"] = fields["max_completion_tokens"];
  fields.erase("max_completion_tokens");
  for (const auto& [name, value] : fields.items()) {
    if (name == "prompt" || name == "messages" || name == "metadata")
      throw InputError("{} must come from each request", name);
    if (name == "system") throw InputError("give a system message with --system");
    if (is_user_column(name, value, fields)) throw InputError("{} is not a request field", quote(name));
  }
  check_request_fields(fields, true);
  object_ = std::make_shared<const nlohmann::json>(std::move(fields));
} catch (const InputError& error) {
  throw InputError("--request-defaults: {}", error.what());
}

bool DefaultFields::empty() const { return object_->empty(); }

void DefaultFields::erase(const std::string& name) {
  nlohmann::json fields = *object_;
  fields.erase(name);
  object_ = std::make_shared<const nlohmann::json>(std::move(fields));
}

std::string_view DefaultFields::text_of(const std::string& name) const {
  return json_member(text_, name, unescape_json_string);
}

std::string DefaultFields::text() const {
  std::string json = "{}";
  for (const auto& member : object_->items())
    append_member(json, member.key(), compact_json(text_of(member.key())));
  return json;
}

void DefaultFields::fill(nlohmann::json& body, std::string& text) const {
  nlohmann::json missing = nlohmann::json::object();
  for (const auto& [name, value] : object_->items()) {
    if (gives_field(body, name)) continue;
    missing[name] = value;
    append_member(text, name, text_of(name));
  }
  body.update(missing);
}

void add_system_message(nlohmann::json& body, std::string& text, const std::string& system) {
  const Field messages = Field::of(body, "messages");
  if (!messages || !messages.value().is_array() || messages.value().empty()) return;
  for (const nlohmann::json& message : messages.value()) {
    const Field role = Field::of(message, "role");
    if (role && (role.value() == "system" || role.value() == "developer")) return;
  }
  std::string list = R"([{"role":"system","content":)";
  append_json_string(list, system);
  list += "},";
  list += json_member(text, "messages", unescape_json_string).substr(1);
  append_member(text, "messages", list);
  nlohmann::json& parsed = body["messages"];
  parsed.insert(parsed.begin(), nlohmann::json{{"role", "system"}, {"content", system}});
}

void check_default_fields(const ModelContext& context, engine::GeneratorLimits limits) {
  const auto failure_of = [&](std::string_view body) {
    try {
      parse_completion_request({nlohmann::json::parse(body), body}, "1", context, limits);
    } catch (const RequestError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const RequestDefaults& defaults = context.defaults;
  if (defaults.fields.empty() && defaults.system.empty()) return;
  const std::string as_chat = failure_of(R"({"messages":[{"role":"user","content":"Hello there"}]})");
  if (as_chat.empty()) return;
  if (!defaults.system.empty())
    throw InputError("a chat with --system{} fails: {}",
                     defaults.fields.empty() ? "" : " and --request-defaults", as_chat);
  const std::string as_prompt =
      failure_of(context.tokenizer != nullptr ? R"({"prompt":"Hello there"})" : R"({"prompt":[0,0]})");
  if (!as_prompt.empty())
    throw InputError("--request-defaults: {}", context.chat.chat_template ? as_chat : as_prompt);
}

}  // namespace infer_dist::frontend
