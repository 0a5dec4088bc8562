#include "frontend/chat/argument_types.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "frontend/protocol/json_text.h"
#include "text/grammar/grammar_error.h"
#include "text/grammar/schema/schema_solver.h"

namespace infer_dist::frontend {
namespace {

using ValueKind = text::JsonNode::Kind;

bool names_kind(const text::JsonNode& type, ValueKind kind) {
  if (type.kind == ValueKind::array) {
    return std::ranges::any_of(type.children,
                               [&](const text::JsonNode& each) { return names_kind(each, kind); });
  }
  static const std::map<std::string_view, ValueKind> kinds = {
      {"null", ValueKind::null},     {"boolean", ValueKind::boolean}, {"integer", ValueKind::number},
      {"number", ValueKind::number}, {"string", ValueKind::string},   {"array", ValueKind::array},
      {"object", ValueKind::object}};
  // Hand-written schemas use non-standard types such as "str" and "int". A name that starts with "str" means
  // a string, and any other unknown name allows every type.
  const auto found = kinds.find(type.text);
  return found != kinds.end() ? found->second == kind : !type.text.starts_with("str");
}

// Walks a tool's schema to find out whether it allows one argument to have one JSON type.
class KindCheck {
 public:
  KindCheck(const text::JsonNode& document, std::string_view name, ValueKind kind)
      : document_(document), name_(name), kind_(kind) {}

  // `schema` describes the argument itself if `of_argument`, and else the object that holds all arguments.
  bool allows(const text::JsonNode& schema, bool of_argument) {
    if (depth_ == text::max_grammar_nesting) return true;
    // Memoising before recursing ends $ref cycles, and keeps shared definitions from being walked repeatedly.
    const auto [known, is_new] = known_.try_emplace({&schema, of_argument}, true);
    if (!is_new) return known->second;
    ++depth_;
    known->second = std::ranges::all_of(schema.children, [&](const text::JsonNode& keyword) {
      return keyword_allows(schema, keyword, of_argument);
    });
    --depth_;
    return known->second;
  }

 private:
  bool keyword_allows(const text::JsonNode& schema, const text::JsonNode& keyword, bool of_argument) {
    const auto part_allows = [&](const text::JsonNode& part) { return allows(part, of_argument); };
    if (keyword.key == "allOf") return std::ranges::all_of(keyword.children, part_allows);
    if (keyword.key == "anyOf" || keyword.key == "oneOf")
      return std::ranges::any_of(keyword.children, part_allows);
    if (keyword.key == "$ref") {
      const text::JsonNode* target = keyword.text.starts_with('#') ? document_.follow(keyword.text) : nullptr;
      return target == nullptr || part_allows(*target);
    }
    if (of_argument) {
      if (keyword.key == "type") return names_kind(keyword, kind_);
      if (keyword.key == "const") return keyword.kind == kind_;
      return keyword.key != "enum" || std::ranges::count(keyword.children, kind_, &text::JsonNode::kind) > 0;
    }
    const text::JsonNode* listed = listed_schema(schema);
    if (keyword.key == "properties") return listed == nullptr || allows(*listed, true);
    return keyword.key != "additionalProperties" || listed != nullptr || allows(keyword, true);
  }

  const text::JsonNode* listed_schema(const text::JsonNode& schema) const {
    const text::JsonNode* properties = schema.follow("#/properties");
    if (properties == nullptr) return nullptr;
    const auto found = properties->child_by_key.find(name_);
    return found == properties->child_by_key.end() ? nullptr : &properties->children[found->second];
  }

  const text::JsonNode& document_;
  std::string_view name_;
  ValueKind kind_;
  std::map<std::pair<const text::JsonNode*, bool>, bool> known_;
  int64_t depth_ = 0;
};

// `json` must be valid, so its first byte tells the type.
ValueKind kind_of_json(std::string_view json) {
  switch (json.front()) {
    case 'n': return ValueKind::null;
    case 't':
    case 'f': return ValueKind::boolean;
    case '"': return ValueKind::string;
    case '[': return ValueKind::array;
    case '{': return ValueKind::object;
    default: return ValueKind::number;
  }
}

// The types alone may leave it open, as when a schema allows any string but only numbers from 100 up.
bool is_valid_only_as_string(const text::JsonNode& schema, std::string_view name, std::string_view json,
                             std::string_view written) {
  try {
    return text::may_have_member(schema, name, {ValueKind::string, std::string(written)}) &&
           !text::may_have_member(schema, name, text::JsonNode::parse(json));
  } catch (const text::GrammarError&) {
    return false;  // a tool that is not strict may have any schema
  }
}

}  // namespace

std::string typed_argument(const text::JsonNode& schema, std::string_view name, std::string_view text) {
  std::string_view json = trim_json_space(text);
  if (json == "True") json = "true";
  if (json == "False") json = "false";
  if (json == "None") json = "null";
  // Rule out a byte order mark and NUL by hand: nlohmann would skip the first and stop at the second.
  const bool is_json =
      json.find('\0') == json.npos && !json.starts_with('\xEF') && nlohmann::json::accept(json);
  const ValueKind kind = is_json ? kind_of_json(json) : ValueKind::string;
  if (kind != ValueKind::string && KindCheck(schema, name, kind).allows(schema, false) &&
      !is_valid_only_as_string(schema, name, json, text)) {
    return std::string(json);
  }
  return text::spell_json_string(text);
}

}  // namespace infer_dist::frontend
