#include "text/grammar/schema.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/format.h"

namespace infer_dist::text {
namespace {

constexpr std::string_view schema_annotations[] = {"title",    "description", "default",    "examples",
                                                   "$comment", "deprecated",  "readOnly",   "writeOnly",
                                                   "$schema",  "$defs",       "definitions"};
constexpr std::string_view schema_applicators[] = {"$ref", "allOf", "anyOf"};

constexpr std::pair<std::string_view, uint32_t> schema_type_names[] = {
    {"null", json_types::null},     {"boolean", json_types::boolean}, {"integer", json_types::integer},
    {"number", json_types::number}, {"string", json_types::string},   {"array", json_types::array},
    {"object", json_types::object}};

void check_alternatives(const std::vector<SchemaShape>& shapes) {
  if (std::ssize(shapes) <= max_grammar_alternatives) return;
  throw GrammarError(GrammarError::Kind::too_large, "anyOf gives a value more than {} alternatives",
                     max_grammar_alternatives);
}

}  // namespace

std::vector<SchemaShape> SchemaReader::shapes(const SchemaList& schemas) {
  std::vector<SchemaShape> result(1);
  for (const JsonNode* schema : schemas) intersect(result, shapes_of(*schema));
  return result;
}

const std::vector<SchemaShape>& SchemaReader::shapes_of(const JsonNode& schema) {
  const auto [known, is_new] = known_.try_emplace(&schema);
  if (is_new) {
    if (++depth_ > max_grammar_nesting) {
      throw GrammarError(GrammarError::Kind::too_large, "$ref, allOf and anyOf nest more than {} deep",
                         max_grammar_nesting);
    }
    known->second = read(schema);
    --depth_;
  }
  if (!known->second) {
    throw GrammarError(GrammarError::Kind::invalid, "{} refers to itself for the same value", path(schema));
  }
  return *known->second;
}

std::vector<SchemaShape> SchemaReader::read(const JsonNode& schema) {
  if (schema.kind == JsonNode::Kind::boolean) return std::vector<SchemaShape>(schema.text == "true" ? 1 : 0);
  expect(schema.kind == JsonNode::Kind::object, schema, "a schema: an object, true or false");
  std::vector<SchemaShape> result = {read_own_shape(schema)};
  for (const JsonNode& keyword : schema.children) {
    if (keyword.key == "$ref") {
      intersect(result, shapes_of(read_reference(keyword)));
    } else if (keyword.key == "allOf") {
      for (const JsonNode& part : read_list(keyword)) intersect(result, shapes_of(part));
    } else if (keyword.key == "anyOf") {
      std::vector<SchemaShape> alternatives;
      for (const JsonNode& part : read_list(keyword)) {
        for (const SchemaShape& shape : shapes_of(part))
          budget_.spend(alternatives.emplace_back(shape).weight());
        check_alternatives(alternatives);
      }
      intersect(result, alternatives);
    }
  }
  return result;
}

SchemaShape SchemaReader::read_own_shape(const JsonNode& schema) {
  SchemaShape shape;
  for (const JsonNode& keyword : schema.children) {
    if (std::ranges::count(schema_annotations, keyword.key) > 0) continue;
    if (std::ranges::count(schema_applicators, keyword.key) > 0 || keyword.key == "required") continue;
    // An $id can be ignored only at the document's root, or if it is a mere fragment. Any other would change
    // the base URI of the $refs below it.
    if (keyword.key == "$id" && (&schema == &document_ || keyword.text.starts_with('#'))) continue;
    if (keyword.key == "uniqueItems" && keyword.text == "false") continue;
    read_keyword(keyword, shape);
  }
  if (const JsonNode* required = schema.follow("#/required")) read_required(*required, shape);
  return shape;
}

void SchemaReader::read_keyword(const JsonNode& keyword, SchemaShape& shape) {
  const std::string_view name = keyword.key;
  if (name == "type") {
    shape.types = read_types(keyword);
  } else if (name == "const" || name == "enum") {
    SchemaShape listed{.values = std::vector<const JsonNode*>()};
    if (name == "const") {
      listed.values->push_back(&keyword);
    } else {
      for (const JsonNode& value : read_list(keyword)) listed.values->push_back(&value);
    }
    shape.intersect(listed, budget_);
  } else if (name == "minimum" || name == "exclusiveMinimum" || name == "maximum" ||
             name == "exclusiveMaximum") {
    expect(keyword.kind == JsonNode::Kind::number, keyword, "a number");
    SchemaShape bounded;
    (name.ends_with("inimum") ? bounded.lowest : bounded.highest) =
        NumberBound{keyword.number, name[0] == 'e'};
    shape.intersect(bounded, budget_);
  } else if (name == "minLength") {
    shape.length.least = read_count(keyword);
  } else if (name == "maxLength") {
    shape.length.most = read_count(keyword);
  } else if (name == "minItems") {
    shape.item_count.least = read_count(keyword);
  } else if (name == "maxItems") {
    shape.item_count.most = read_count(keyword);
  } else if (name == "items") {
    shape.later_items = {&keyword};
  } else if (name == "prefixItems") {
    for (const JsonNode& item : read_list(keyword)) shape.first_items.push_back({&item});
  } else if (name == "properties") {
    expect(keyword.kind == JsonNode::Kind::object, keyword, "an object");
    for (const JsonNode& property : keyword.children) shape.properties.push_back({property.key, {&property}});
    shape.lists_properties = true;
  } else if (name == "additionalProperties") {
    shape.other_properties = {&keyword};
  } else {
    throw GrammarError(GrammarError::Kind::unsupported, "the keyword {} at {} is not supported", quote(name),
                       path(keyword));
  }
}

void SchemaReader::read_required(const JsonNode& keyword, SchemaShape& shape) const {
  std::map<std::string_view, size_t> places;
  for (const SchemaShape::Property& property : shape.properties) places.emplace(property.name, places.size());
  for (const JsonNode& name : read_list(keyword)) {
    expect(name.kind == JsonNode::Kind::string, name, "a property's name");
    const auto [place, is_new] = places.emplace(name.text, places.size());
    if (is_new) shape.properties.push_back({name.text, shape.other_properties});
    shape.properties[place->second].required = true;
  }
}

uint32_t SchemaReader::read_types(const JsonNode& keyword) const {
  const auto read_one = [&](const JsonNode& type) {
    const auto* found =
        std::ranges::find_if(schema_type_names, [&](const auto& entry) { return entry.first == type.text; });
    expect(type.kind == JsonNode::Kind::string && found != std::end(schema_type_names), type,
           R"("object", "array", "string", "number", "integer", "boolean" or "null")");
    return found->second;
  };
  if (keyword.kind != JsonNode::Kind::array) return read_one(keyword);
  uint32_t types = 0;
  for (const JsonNode& type : keyword.children) types |= read_one(type);
  return types;
}

int32_t SchemaReader::read_count(const JsonNode& keyword) const {
  const long double count = keyword.number;
  expect(keyword.kind == JsonNode::Kind::number && count >= 0 && count == std::floor(count), keyword,
         "an integer of at least 0");
  return static_cast<int32_t>(std::min<long double>(count, CountRange::unlimited));
}

const JsonNode& SchemaReader::read_reference(const JsonNode& keyword) const {
  expect(keyword.kind == JsonNode::Kind::string, keyword, "a string");
  if (keyword.text != "#" && !keyword.text.starts_with("#/")) {
    throw GrammarError(GrammarError::Kind::unsupported,
                       "the reference {} at {} is not supported, only those like \"#/$defs/name\"",
                       quote(keyword.text), path(keyword));
  }
  if (const JsonNode* target = document_.follow(keyword.text)) return *target;
  throw GrammarError(GrammarError::Kind::invalid, "the reference {} at {} leads nowhere", quote(keyword.text),
                     path(keyword));
}

const std::vector<JsonNode>& SchemaReader::read_list(const JsonNode& keyword) const {
  expect(keyword.kind == JsonNode::Kind::array, keyword, "a list");
  return keyword.children;
}

void SchemaReader::intersect(std::vector<SchemaShape>& shapes, const std::vector<SchemaShape>& others) {
  std::vector<SchemaShape> result;
  for (const SchemaShape& shape : shapes) {
    for (const SchemaShape& other : others) {
      result.emplace_back(shape).intersect(other, budget_);
      if (result.back().types == 0) result.pop_back();
      check_alternatives(result);
    }
  }
  shapes = std::move(result);
}

void SchemaReader::expect(bool holds, const JsonNode& node, std::string_view expected) const {
  if (!holds) throw GrammarError(GrammarError::Kind::invalid, "{} must be {}", path(node), expected);
}

std::string SchemaReader::path(const JsonNode& node) const { return quote(document_.pointer_to(node)); }

}  // namespace infer_dist::text
