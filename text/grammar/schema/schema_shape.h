#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/json_node.h"
#include "text/grammar/regex/regex_tree.h"

// The normal form of a JSON Schema for one value, and the intersection of two such forms.

namespace infer_dist::text {

namespace json_types {
constexpr uint32_t null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
constexpr uint32_t number = integer | fraction;
constexpr uint32_t all = 127;

uint32_t of(const JsonNode& value);
}  // namespace json_types

// The values that satisfy a schema in one reading, or, if negated, all other values.
struct SchemaRef {
  const JsonNode* node = nullptr;
  Reading reading = Reading::strict;
  bool negated = false;

  // The schema `false`.
  static SchemaRef nothing();

  bool is_nothing() const {
    return node->kind == JsonNode::Kind::boolean && (node->text == "true") == negated;
  }
  SchemaRef operator!() const { return {node, reading, !negated}; }
  auto operator<=>(const SchemaRef&) const = default;
};

// Schemas that a value must all satisfy. An empty list allows any value.
using SchemaList = std::vector<SchemaRef>;

struct NumberBound {
  long double value = 0;
  bool exclusive = false;

  auto operator<=>(const NumberBound&) const = default;
};

// A number must be a multiple of `step`, or, if negated, must not be one.
struct Divisor {
  long double step = 1;
  bool negated = false;

  // A step has at most this many bits after the point. A double then holds its multiples without rounding, so
  // that all validators agree on them.
  static constexpr int exact_fraction_bits = 12;

  auto operator<=>(const Divisor&) const = default;
};

// A string must match a pattern, have a format, or be one of a list. If negated, it must not.
struct TextCondition {
  enum class Kind { pattern, format, listed };

  Kind kind = Kind::pattern;
  std::vector<std::string_view> texts;  // the pattern, the format's name, or the list
  Reading reading = Reading::strict;
  bool negated = false;

  auto operator<=>(const TextCondition&) const = default;
};

// What one schema says about an object's values, by their keys.
struct KeyRule {
  std::vector<const JsonNode*> properties, patterns;  // its `properties` and `patternProperties` keywords
  std::optional<SchemaRef> others;                    // for a key that none of those covers
  Reading reading = Reading::strict;

  bool operator==(const KeyRule&) const = default;
};

// One alternative of a schema: the constraints on a value once $ref, allOf, anyOf and oneOf are expanded. It
// points into the schema's JSON.
struct SchemaShape {
  struct Property {
    std::string_view name;
    SchemaList schemas;  // beyond those of `key_rules`
    bool required = false;
  };
  struct Contained {
    SchemaRef schema;
    int32_t least = 1;

    bool operator==(const Contained&) const = default;
  };

  uint32_t types = json_types::all;
  std::optional<std::vector<const JsonNode*>> values;  // from `enum` or `const`

  std::optional<NumberBound> lowest, highest;
  std::vector<Divisor> divisors;

  CountRange length;  // a string's length, in code points
  std::vector<TextCondition> texts;

  CountRange item_count;
  std::vector<SchemaList> first_items;
  SchemaList later_items;
  std::vector<Contained> contained;
  bool unique_items = false;

  CountRange property_count;
  std::vector<Property> properties;  // the names that the schema mentions, in the order for writing them
  std::vector<KeyRule> key_rules;
  SchemaList key_schemas;  // from `propertyNames`

  // What SchemaSolver expands last, when the rest of the shape rules out most cases. The value must satisfy
  // one list of each choice, and none of the excluded schemas.
  std::vector<std::vector<SchemaList>> choices;
  SchemaList excluded;

  // Narrows this shape to the values that also match `other`.
  void intersect(const SchemaShape& other, GrammarBudget& budget);
  // The approximate cost of copying it, in GrammarBudget steps.
  size_t weight() const;

  const SchemaList& item_schemas(size_t index) const {
    return index < first_items.size() ? first_items[index] : later_items;
  }
  // Extends `first_items` to that index if it has to.
  SchemaList& first_item(size_t index, GrammarBudget& budget);
  const Property* find_property(std::string_view name) const;
  // Adds the property if it is new.
  Property& property(std::string_view name);
  // Whether we write keys that are neither named nor match a pattern. JSON Schema allows them by default, but
  // whoever lists properties seldom wants others.
  bool writes_any_key() const;
  bool has_key_patterns() const;
};

}  // namespace infer_dist::text
