#include "frontend/protocol/request_constraint.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/chat/tool_use.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_error.h"
#include "text/grammar/grammar_checker.h"

namespace infer_dist::frontend {
namespace {

// A constraint that the request asks for, with the field's name for error messages.
struct ConstraintField {
  std::string_view name;
  text::GrammarSource::Kind kind;
  std::string_view json;
  bool binds_only_calls = false;  // the output is free until a tool call begins
};

constexpr std::string_view any_object_schema = R"({"type":"object"})";

// The raw text of a nested member. Schemas are read from it, because the parsed body has lost the order of
// their properties.
std::string_view text_at(std::string_view json, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) json = json_member(json, key, unescape_json_string);
  return json;
}

// Throws for any member that is not `known`, unless its value is null or false.
void refuse_other_members(const Field& field, std::string_view name,
                          std::initializer_list<std::string_view> known) {
  if (!field.value().is_object()) field.refuse("an object");
  for (const auto& [key, value] : field.value().items()) {
    if (std::ranges::count(known, key) > 0 || value.is_null() || value == false) continue;
    throw RequestError(error_codes::unsupported_request, "{} in {} is not supported", quote(key), name);
  }
}

void read_response_format(const RequestBody& given, std::vector<ConstraintField>& found) {
  const Field format = Field::of(given.fields, "response_format");
  if (!format) return;
  refuse_other_members(format, "response_format", {"type", "json_schema"});
  const Field type = Field::of(format.value(), "type"), wrapper = Field::of(format.value(), "json_schema");
  if (!type) throw RequestError(error_codes::invalid_request, "response_format has no type");
  if (type.string() == "json_schema") {
    if (!wrapper || !Field::of(wrapper.value(), "schema")) {
      throw RequestError(error_codes::invalid_request, "response_format has no json_schema.schema");
    }
    refuse_other_members(wrapper, "response_format.json_schema", {"name", "description", "strict", "schema"});
    found.push_back({"response_format.json_schema.schema", text::GrammarSource::Kind::json_schema,
                     text_at(given.text, {"response_format", "json_schema", "schema"})});
  } else if (type.string() != "json_object" && type.string() != "text") {
    throw RequestError(error_codes::unsupported_request,
                       "response_format's type {} is not supported, only text, json_object and json_schema",
                       quote(type.string()));
  } else if (wrapper) {
    throw RequestError(error_codes::invalid_request, "response_format has a json_schema, but another type");
  } else if (type.string() == "json_object") {
    found.push_back({"response_format", text::GrammarSource::Kind::json_schema, any_object_schema});
  }
}

// `keys` is the path from the body to the schema, which may be an object or a string that contains one.
ConstraintField schema_field(std::string_view name, const Field& schema, const RequestBody& given,
                             std::initializer_list<std::string_view> keys) {
  return {name, text::GrammarSource::Kind::json_schema,
          schema.value().is_string() ? schema.string() : text_at(given.text, keys)};
}

// vLLM's earlier names for the members of `structured_outputs`.
void read_guided_fields(const RequestBody& given, std::vector<ConstraintField>& found) {
  if (Field::of(given.fields, "guided_choice")) {
    found.push_back(
        {"guided_choice", text::GrammarSource::Kind::choice, text_at(given.text, {"guided_choice"})});
  }
  if (const Field regex = Field::of(given.fields, "guided_regex"))
    found.push_back({"guided_regex", text::GrammarSource::Kind::regex, regex.string()});
  if (const Field schema = Field::of(given.fields, "guided_json")) {
    found.push_back(schema_field("guided_json", schema, given, {"guided_json"}));
  }
}

void read_structured_outputs(const RequestBody& given, std::vector<ConstraintField>& found) {
  const Field outputs = Field::of(given.fields, "structured_outputs");
  if (!outputs) return;
  refuse_other_members(outputs, "structured_outputs",
                       {"choice", "regex", "json", "json_object", "disable_any_whitespace"});
  if (Field::of(outputs.value(), "choice")) {
    found.push_back({"structured_outputs.choice", text::GrammarSource::Kind::choice,
                     text_at(given.text, {"structured_outputs", "choice"})});
  }
  if (const Field regex = Field::of(outputs.value(), "regex"))
    found.push_back({"structured_outputs.regex", text::GrammarSource::Kind::regex, regex.string()});
  if (const Field schema = Field::of(outputs.value(), "json")) {
    found.push_back(schema_field("structured_outputs.json", schema, given, {"structured_outputs", "json"}));
  }
  if (Field::of(outputs.value(), "json_object").boolean_or(false)) {
    found.push_back(
        {"structured_outputs.json_object", text::GrammarSource::Kind::json_schema, any_object_schema});
  }
}

text::JsonSpacing read_spacing(const RequestBody& given) {
  const Field outputs = Field::of(given.fields, "structured_outputs");
  const bool compact = outputs && Field::of(outputs.value(), "disable_any_whitespace").boolean_or(false);
  return compact ? text::JsonSpacing::compact : text::JsonSpacing::free;
}

// Picks the request's constraint: a forced tool call, else the one output format field, else a strict tool.
std::optional<ConstraintField> find_constraint(const RequestBody& given, const CompletionRequest& request) {
  std::vector<ConstraintField> found;
  read_response_format(given, found);
  read_structured_outputs(given, found);
  read_guided_fields(given, found);
  if (found.size() > 1) {
    throw RequestError(error_codes::invalid_request, "give {} or {}, not both", found[0].name, found[1].name);
  }
  if (const ToolUse* tools = request.tool_use(); tools != nullptr && tools->required) {
    return ConstraintField{"tool_choice", text::GrammarSource::Kind::calls_only};
  }
  if (!found.empty()) return found.front();
  if (const ToolUse* tools = request.tool_use();
      tools != nullptr && std::ranges::any_of(tools->tools, &Tool::strict))
    return ConstraintField{"a strict tool", text::GrammarSource::Kind::calls_only, {}, true};
  return std::nullopt;
}

// The token that opens a tool call, at which a strict tool's grammar takes over from free text.
int32_t call_trigger(const ToolCallFormat& format, const text::Tokenizer& tokenizer) {
  const std::optional<int32_t> token = tokenizer.find_token(format.markers.front());
  if (token && !format.may_be_bare) return *token;
  throw RequestError(error_codes::unsupported_request,
                     "a strict tool is not supported with tool_choice auto, since no token marks the "
                     "beginning of this model's calls: set tool_choice to required, or strict to false");
}

text::GrammarSource grammar_source(const ConstraintField& field, const text::Tokenizer& tokenizer,
                                   const CompletionRequest& request) {
  const auto is_skipped = [&](int32_t token) {
    return tokenizer.is_special(token) ? request.skip_special_tokens : tokenizer.token_bytes(token).empty();
  };
  text::GrammarSource source{{field.kind, std::ranges::all_of(request.before_output(), is_skipped)},
                             field.json};
  if (const std::optional<ReasoningBlock>& block = request.reasoning) {
    source.settings.reasoning = block->begins_inside ? text::GrammarSource::Reasoning::open
                                                     : text::GrammarSource::Reasoning::may_open;
    source.settings.open_token = block->open_token;
    source.settings.close_token = block->close_token;
    source.open_text = block->open_text;
    source.close_text = block->close_text;
  }
  return source;
}

std::string_view error_code_of(const text::GrammarError& error) {
  if (error.kind() == text::GrammarError::Kind::invalid) return error_codes::invalid_request;
  return error.kind() == text::GrammarError::Kind::too_large ? error_codes::request_too_large
                                                             : error_codes::unsupported_request;
}

}  // namespace

void read_constraint(const RequestBody& given, const ModelContext& context, CompletionRequest& request) {
  // Tools without a parser are rejected, except in a request that only scores its prompt and so makes no
  // calls.
  if (request.chat && request.chat->tool_use && request.tool_use() == nullptr && request.max_tokens > 0) {
    throw RequestError(error_codes::unsupported_request, "tools is not supported: {}",
                       context.chat.call_format_refusal);
  }
  const text::JsonSpacing spacing = read_spacing(given);
  const std::optional<ConstraintField> found = find_constraint(given, request);
  if (!found) return;
  const ConstraintField& field = *found;
  if (context.grammars == nullptr) {
    throw RequestError(error_codes::unsupported_request, "the model has no tokenizer, so {} is not supported",
                       field.name);
  }
  if (request.stop_is_default) request.stop.clear();
  if (!request.stop.empty()) {
    throw RequestError(error_codes::unsupported_request,
                       "stop is not supported together with {}, whose text it could cut short", field.name);
  }
  text::GrammarSource source = grammar_source(field, *context.tokenizer, request);
  source.settings.spacing = spacing;
  std::string calls;
  if (request.tool_use() != nullptr) {
    source.calls = calls = call_structure(*request.tool_use(), *context.tokenizer);
    request.chat->tool_use->calls_come_first = !field.binds_only_calls;
    if (field.binds_only_calls)
      source.settings.trigger_token = call_trigger(*request.tool_use()->format, *context.tokenizer);
  }
  try {
    text::CheckedGrammar checked = context.grammars->check(source, request.stop_token_ids);
    request.grammar = std::move(checked.packed);
    request.compiled_grammar_bytes = checked.compiled_bytes;
  } catch (const text::GrammarError& error) {
    throw RequestError(error_code_of(error), "{}: {}", field.name, error.what());
  }
}

}  // namespace infer_dist::frontend
