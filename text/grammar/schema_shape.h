#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

// The normal form of a JSON Schema for one value, and the intersection of two such forms.

namespace infer_dist::text {

namespace json_types {
constexpr uint32_t null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
constexpr uint32_t number = integer | fraction;
constexpr uint32_t all = 127;
}  // namespace json_types

// Schemas that a value must all satisfy. An empty list allows any value.
using SchemaList = std::vector<const JsonNode*>;

struct NumberBound {
  long double value = 0;
  bool exclusive = false;

  auto operator<=>(const NumberBound&) const = default;
};

// One alternative of a schema: the constraints on a value once $ref, allOf and anyOf are expanded. It points
// into the schema's JSON.
struct SchemaShape {
  struct Property {
    std::string_view name;
    SchemaList schemas;
    bool required = false;
  };

  uint32_t types = json_types::all;
  std::optional<std::vector<const JsonNode*>> values;  // from `enum` or `const`
  std::optional<NumberBound> lowest, highest;
  CountRange length;  // a string's length, in code points

  CountRange item_count;
  std::vector<SchemaList> first_items;
  SchemaList later_items;

  std::vector<Property> properties;
  SchemaList other_properties;  // from `additionalProperties`; empty if that is absent
  bool lists_properties = false;

  // Narrows this shape to the values that also match `other`.
  void intersect(const SchemaShape& other, GrammarBudget& budget);
  // The approximate cost of copying it, in GrammarBudget steps.
  size_t weight() const;
  // Whether `value`, one of `values`, meets the other constraints. Throws GrammarError if that would mean
  // checking the members of a list or an object.
  bool admits(const JsonNode& value) const;
};

}  // namespace infer_dist::text
