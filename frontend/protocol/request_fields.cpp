#include "frontend/protocol/request_fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/misspelling.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_field_table.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view own_column_advice = "A column of your own with this name can go into metadata";

struct IndexedField : RequestField {
  std::string folded_name;
  nlohmann::json neutral;

  bool is_neutral(const nlohmann::json& value) const {
    return value.is_null() || std::find(neutral.begin(), neutral.end(), value) != neutral.end();
  }
};

struct FieldIndex {
  std::vector<IndexedField> fields;
  std::unordered_map<std::string_view, size_t> by_name;

  FieldIndex() {
    for (const RequestField& field : request_field_table()) {
      by_name[field.name] = fields.size();
      fields.push_back({field, fold_name(field.name), nlohmann::json::parse(field.neutral_values)});
    }
  }
};

const FieldIndex& field_index() {
  static const FieldIndex index;
  return index;
}

uint8_t kind_of(const nlohmann::json& value) {
  if (value.is_number()) {
    // 8.0 counts as an integer, since that is how pandas writes an integer column with missing values.
    const auto number = value.get<double>();
    return number == std::floor(number) ? json_kind::integer : json_kind::fraction;
  }
  if (value.is_boolean()) return json_kind::boolean;
  if (value.is_string()) return json_kind::text;
  return value.is_array() ? json_kind::list : value.is_object() ? json_kind::object : json_kind::any;
}

// Returns null for a column of the user's own. That includes one with the name of a rejected field but
// another type, such as a string called "reasoning".
const IndexedField* find_field(std::string_view name, const nlohmann::json& value) {
  const auto found = field_index().by_name.find(name);
  if (found == field_index().by_name.end()) return nullptr;
  const IndexedField& field = field_index().fields[found->second];
  return field.support != FieldSupport::refused || (field.kinds & kind_of(value)) != 0 ? &field : nullptr;
}

// Returns the field that an unknown member is probably a typo for, or null. Fields that the body also has are
// not candidates.
const IndexedField* find_meant_field(std::string_view name, const nlohmann::json& value,
                                     const nlohmann::json& body) {
  // Many innocent names are one edit away from a short name, so for those the value's type must match too.
  constexpr size_t short_name = 8;
  const std::string folded = fold_name(name);
  const bool has_input = Field::of(body, "prompt") || Field::of(body, "messages");
  for (const IndexedField& field : field_index().fields) {
    if (field.support == FieldSupport::no_effect || !is_misspelling(folded, field.folded_name)) continue;
    if (field.name == name || field.is_neutral(value) || Field::of(body, field.name)) continue;
    if (has_input && (field.name == "prompt" || field.name == "messages")) continue;
    const bool is_short = field.folded_name.size() <= short_name;
    const bool is_refused = field.support == FieldSupport::refused;
    // Skip rejected fields that are plain words, such as "system": similar words are likely to be columns.
    if (is_refused && field.name.find('_') == std::string_view::npos) continue;
    // As in find_field, a value of another type is never taken for a rejected field.
    if ((is_short || is_refused) && (field.kinds & kind_of(value)) == 0) continue;
    // "document" is a common column.
    if (field.name == "documents") continue;
    return &field;
  }
  return nullptr;
}

// Many APIs keep their settings in an object of their own: "parameters", "params", "options" and so on.
void check_wrapped_settings(std::string_view name, const nlohmann::json& object) {
  constexpr std::string_view wrappers[] = {"body", "config", "kwargs", "options", "parameters", "params"};
  if (std::ranges::count(wrappers, name) == 0) return;
  for (const auto& [key, value] : object.items()) {
    if (!changes_answer(key, value)) continue;
    throw RequestError(error_codes::invalid_request,
                       "{} in {} would not be applied: put it beside the prompt or messages. {}", key, name,
                       own_column_advice);
  }
}

void check_unknown_member(std::string_view name, const nlohmann::json& value, const nlohmann::json& body) {
  if (const IndexedField* meant = find_meant_field(name, value, body)) {
    throw RequestError(error_codes::invalid_request, "unknown field {}: did you mean {}{}? {}", quote(name),
                       meant->name, meant->support == FieldSupport::refused ? ", which is not supported" : "",
                       own_column_advice);
  }
  if (value.is_object()) check_wrapped_settings(name, value);
}

}  // namespace

bool is_request_field(std::string_view name, const nlohmann::json& value) {
  return find_field(name, value) != nullptr;
}

bool is_user_column(std::string_view name, const nlohmann::json& value, const nlohmann::json& body) {
  return find_field(name, value) == nullptr && find_meant_field(name, value, body) == nullptr;
}

bool changes_answer(std::string_view name, const nlohmann::json& value) {
  const IndexedField* field = find_field(name, value);
  return field != nullptr && field->support != FieldSupport::no_effect && !field->is_neutral(value);
}

void check_request_fields(const nlohmann::json& body, bool is_chat) {
  for (const auto& [name, value] : body.items()) {
    const IndexedField* field = find_field(name, value);
    if (field == nullptr) {
      check_unknown_member(name, value, body);
    } else if (field->support == FieldSupport::refused && !field->is_neutral(value)) {
      throw RequestError(error_codes::unsupported_request, "{} is not supported{}{}. {}", name,
                         field->remedy.empty() ? "" : ": ", field->remedy, own_column_advice);
    } else if (field->support == FieldSupport::chat_only && !is_chat && !field->is_neutral(value)) {
      throw RequestError(error_codes::unsupported_request, "{} is supported only with messages. {}", name,
                         own_column_advice);
    }
  }
}

void check_beside_body(const nlohmann::json& line, const nlohmann::json& body) {
  for (const auto& [name, value] : line.items()) {
    if (name == "body") continue;
    const IndexedField* meant =
        changes_answer(name, value) ? find_field(name, value) : find_meant_field(name, value, body);
    if (meant == nullptr) continue;
    // A value that only repeats the one in the body is harmless.
    if (const Field inside = Field::of(body, name); inside && inside.value() == value) continue;
    throw RequestError(error_codes::invalid_request,
                       "{} stands beside body, where it would not be applied: put {} into body. {}",
                       quote(name), meant->name, own_column_advice);
  }
}

}  // namespace infer_dist::frontend
