#include "text/grammar/schema_shape.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "text/utf8.h"

namespace infer_dist::text {
namespace {

void join_schemas(SchemaList& schemas, const SchemaList& more, GrammarBudget& budget) {
  budget.spend(1 + (1 + schemas.size()) * more.size());
  for (const JsonNode* schema : more) {
    if (std::ranges::find(schemas, schema) == schemas.end()) schemas.push_back(schema);
  }
}

// `sign` is 1 for lower bounds, and -1 for upper ones.
void tighten_bound(std::optional<NumberBound>& bound, const std::optional<NumberBound>& other, int sign) {
  if (!other) return;
  if (!bound || sign * other->value > sign * bound->value) bound = other;
  if (other->value == bound->value && other->exclusive) bound = other;
}

bool within_bound(long double number, const std::optional<NumberBound>& bound, int sign) {
  return !bound || sign * number > sign * bound->value || (number == bound->value && !bound->exclusive);
}

void intersect_values(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  if (!other.values) return;
  if (!shape.values) {
    shape.values = other.values;
    return;
  }
  const auto spell = [&](const JsonNode* value) {
    std::string spelling = value->spelling();
    budget.spend(spelling.size());
    // Compare numbers by value, so that 1 equals 1.0.
    return value->kind == JsonNode::Kind::number && std::abs(value->number) < 0x1p63
               ? fmt::format("{}", value->number)
               : spelling;
  };
  std::set<std::string> spellings;
  for (const JsonNode* value : *other.values) spellings.insert(spell(value));
  std::erase_if(*shape.values, [&](const JsonNode* value) { return !spellings.contains(spell(value)); });
}

void intersect_items(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  while (shape.first_items.size() < other.first_items.size()) {
    join_schemas(shape.first_items.emplace_back(), shape.later_items, budget);
  }
  for (size_t index = 0; index < shape.first_items.size(); ++index) {
    const bool listed = index < other.first_items.size();
    join_schemas(shape.first_items[index], listed ? other.first_items[index] : other.later_items, budget);
  }
  join_schemas(shape.later_items, other.later_items, budget);
}

void intersect_properties(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  std::map<std::string_view, const SchemaShape::Property*> unmatched;
  for (const SchemaShape::Property& property : other.properties) unmatched[property.name] = &property;
  for (SchemaShape::Property& property : shape.properties) {
    const auto twin = unmatched.extract(property.name);
    join_schemas(property.schemas, twin ? twin.mapped()->schemas : other.other_properties, budget);
    if (twin && twin.mapped()->required) property.required = true;
  }
  for (const SchemaShape::Property& property : other.properties) {
    if (!unmatched.contains(property.name)) continue;
    join_schemas(shape.properties.emplace_back(property).schemas, shape.other_properties, budget);
  }
  join_schemas(shape.other_properties, other.other_properties, budget);
  shape.lists_properties |= other.lists_properties;
}

}  // namespace

void SchemaShape::intersect(const SchemaShape& other, GrammarBudget& budget) {
  budget.spend(weight() + other.weight());
  types &= other.types;
  intersect_values(*this, other, budget);
  tighten_bound(lowest, other.lowest, 1);
  tighten_bound(highest, other.highest, -1);
  length = length & other.length;
  item_count = item_count & other.item_count;
  intersect_items(*this, other, budget);
  intersect_properties(*this, other, budget);
}

size_t SchemaShape::weight() const {
  size_t steps = 8 + (values ? values->size() : 0) + later_items.size() + other_properties.size();
  for (const SchemaList& item : first_items) steps += 1 + item.size();
  for (const Property& property : properties)
    steps += 1 + property.name.size() / 16 + property.schemas.size();
  return steps;
}

bool SchemaShape::admits(const JsonNode& value) const {
  const auto has = [&](uint32_t type) { return (types & type) != 0; };
  const auto unless_parts_matter = [&](bool parts_matter) {
    if (!parts_matter) return true;
    throw GrammarError(GrammarError::Kind::unsupported,
                       "a list or object in enum or const is not supported beside rules for its parts");
  };
  switch (value.kind) {
    case JsonNode::Kind::null: return has(json_types::null);
    case JsonNode::Kind::boolean: return has(json_types::boolean);
    case JsonNode::Kind::number:
      return has(value.number == std::floor(value.number) ? json_types::integer : json_types::fraction) &&
             within_bound(value.number, lowest, 1) && within_bound(value.number, highest, -1);
    case JsonNode::Kind::string: return has(json_types::string) && length.holds(count_characters(value.text));
    case JsonNode::Kind::array:
      return has(json_types::array) && item_count.holds(std::ssize(value.children)) &&
             unless_parts_matter(!first_items.empty() || !later_items.empty());
    case JsonNode::Kind::object:
      return has(json_types::object) && unless_parts_matter(!properties.empty() || !other_properties.empty());
  }
  return false;
}

}  // namespace infer_dist::text
