#include "frontend/protocol/request_constraint.h"

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "core/format.h"
#include "frontend/chat/tool_choice.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_error.h"
#include "text/grammar/grammar_checker.h"

namespace infer_dist {
namespace {

// The field that asks for a constraint.
struct ConstraintField {
  std::string_view name;
  GrammarSource::Kind kind;
  std::string_view json;
};

constexpr std::string_view any_object_schema = R"({"type":"object"})";

// As it was written, since the parsed body has lost the order of a schema's properties.
std::string_view text_at(std::string_view json, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) json = json_member(json, key, unescape_json_string);
  return json;
}

// Null, false and the known keys are passed over.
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
    found.push_back({"response_format.json_schema.schema", GrammarSource::Kind::json_schema,
                     text_at(given.text, {"response_format", "json_schema", "schema"})});
  } else if (type.string() != "json_object" && type.string() != "text") {
    throw RequestError(error_codes::unsupported_request,
                       "response_format's type {} is not supported, only text, json_object and json_schema",
                       quote(type.string()));
  } else if (wrapper) {
    throw RequestError(error_codes::invalid_request, "response_format has a json_schema, but another type");
  } else if (type.string() == "json_object") {
    found.push_back({"response_format", GrammarSource::Kind::json_schema, any_object_schema});
  }
}

void read_structured_outputs(const RequestBody& given, std::vector<ConstraintField>& found) {
  const Field outputs = Field::of(given.fields, "structured_outputs");
  if (!outputs) return;
  refuse_other_members(outputs, "structured_outputs", {"choice", "json", "json_object"});
  if (Field::of(outputs.value(), "choice")) {
    found.push_back({"structured_outputs.choice", GrammarSource::Kind::choice,
                     text_at(given.text, {"structured_outputs", "choice"})});
  }
  if (const Field schema = Field::of(outputs.value(), "json")) {
    found.push_back(
        {"structured_outputs.json", GrammarSource::Kind::json_schema,
         schema.value().is_string() ? schema.string() : text_at(given.text, {"structured_outputs", "json"})});
  }
  if (Field::of(outputs.value(), "json_object").boolean_or(false)) {
    found.push_back({"structured_outputs.json_object", GrammarSource::Kind::json_schema, any_object_schema});
  }
}

GrammarSource::Settings grammar_settings(GrammarSource::Kind kind, const Tokenizer& tokenizer,
                                         const CompletionRequest& request) {
  const auto is_skipped = [&](int32_t token) {
    return tokenizer.is_special(token) ? request.skip_special_tokens : tokenizer.token_bytes(token).empty();
  };
  GrammarSource::Settings settings{kind, std::ranges::all_of(request.before_output(), is_skipped)};
  if (const std::optional<ReasoningBlock>& block = request.reasoning) {
    settings.reasoning =
        block->begins_inside ? GrammarSource::Reasoning::open : GrammarSource::Reasoning::may_open;
    settings.open_token = block->open_token;
    settings.close_token = block->close_token;
  }
  return settings;
}

std::string_view error_code_of(const GrammarError& error) {
  if (error.kind() == GrammarError::Kind::invalid) return error_codes::invalid_request;
  return error.kind() == GrammarError::Kind::too_large ? error_codes::request_too_large
                                                       : error_codes::unsupported_request;
}

}  // namespace

void read_constraint(const RequestBody& given, const ModelContext& context, CompletionRequest& request) {
  std::vector<ConstraintField> found;
  read_response_format(given, found);
  read_structured_outputs(given, found);
  const std::string call = request.chat ? forced_call_schema(given, request.chat->tool_names) : "";
  if (!call.empty()) found.push_back({"tool_choice", GrammarSource::Kind::json_schema, call});
  if (found.empty()) return;
  const ConstraintField& field = found.front();
  if (found.size() > 1) {
    throw RequestError(error_codes::invalid_request, "give {} or {}, not both", field.name, found[1].name);
  }
  if (context.grammars == nullptr) {
    throw RequestError(error_codes::unsupported_request, "the model has no tokenizer, so {} is not supported",
                       field.name);
  }
  if (request.stop_is_default) request.stop.clear();
  if (!request.stop.empty()) {
    throw RequestError(error_codes::unsupported_request,
                       "stop is not supported together with {}, whose text it could cut short", field.name);
  }
  try {
    request.grammar = context.grammars->check(
        {grammar_settings(field.kind, *context.tokenizer, request), field.json}, request.stop_token_ids);
  } catch (const GrammarError& error) {
    throw RequestError(error_code_of(error), "{}: {}", field.name, error.what());
  }
}

}  // namespace infer_dist
