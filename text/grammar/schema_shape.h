#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist {

namespace json_types {
constexpr uint32_t null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
constexpr uint32_t number = integer | fraction;
constexpr uint32_t all = 127;
}  // namespace json_types

// Schemas that a value must all satisfy. None for any value.
using SchemaList = std::vector<const JsonNode*>;

struct NumberBound {
  long double value = 0;
  bool exclusive = false;

  auto operator<=>(const NumberBound&) const = default;
};

// What a schema without alternatives says of a value. It points into the schema's JSON.
struct SchemaShape {
  struct Property {
    std::string_view name;
    SchemaList schemas;
    bool required = false;
  };

  uint32_t types = json_types::all;
  std::optional<std::vector<const JsonNode*>> values;  // of `enum` or `const`
  std::optional<NumberBound> lowest, highest;
  CountRange length;  // of a string, in code points

  CountRange item_count;
  std::vector<SchemaList> first_items;
  SchemaList later_items;

  std::vector<Property> properties;
  SchemaList other_properties;  // empty without `additionalProperties`
  bool lists_properties = false;

  // Narrows this to the values that have both shapes.
  void intersect(const SchemaShape& other, GrammarBudget& budget);
  // About the steps that copying it takes.
  size_t weight() const;
  // Whether one of `values` satisfies the rest. It is refused where that would need its parts checked.
  bool admits(const JsonNode& value) const;
};

}  // namespace infer_dist
