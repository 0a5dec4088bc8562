#include "text/grammar/schema/schema_shape.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace infer_dist::text {
namespace {

// Appends the entries that are new. A shape often meets the same schema along several paths.
template <typename Entry>
void append_new(std::vector<Entry>& list, const std::vector<Entry>& more, GrammarBudget& budget) {
  budget.spend((1 + list.size() / 8) * more.size());
  const size_t known = list.size();
  for (const Entry& entry : more) {
    if (std::count(list.begin(), list.begin() + known, entry) == 0) list.push_back(entry);
  }
}

// `sign` is 1 for lower bounds, and -1 for upper ones.
void tighten_bound(std::optional<NumberBound>& bound, const std::optional<NumberBound>& other, int sign) {
  if (!other) return;
  if (!bound || sign * other->value > sign * bound->value) bound = other;
  if (other->value == bound->value && other->exclusive) bound = other;
}

void intersect_values(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  if (!other.values) return;
  if (!shape.values) {
    shape.values = other.values;
    return;
  }
  const auto spell = [&](const JsonNode* value) {
    std::string spelling = value->canonical_spelling();
    budget.spend(1 + spelling.size() / 8);
    return spelling;
  };
  std::set<std::string> spellings;
  for (const JsonNode* value : *other.values) spellings.insert(spell(value));
  std::erase_if(*shape.values, [&](const JsonNode* value) { return !spellings.contains(spell(value)); });
  if (shape.values->empty()) shape.types = 0;
}

void intersect_items(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  if (!other.first_items.empty()) shape.first_item(other.first_items.size() - 1, budget);
  for (size_t index = 0; index < shape.first_items.size(); ++index)
    append_new(shape.first_items[index], other.item_schemas(index), budget);
  append_new(shape.later_items, other.later_items, budget);
  append_new(shape.contained, other.contained, budget);
  shape.item_count = shape.item_count & other.item_count;
  shape.unique_items |= other.unique_items;
}

void intersect_properties(SchemaShape& shape, const SchemaShape& other, GrammarBudget& budget) {
  std::map<std::string_view, size_t> places;
  if (!other.properties.empty()) {
    for (const SchemaShape::Property& property : shape.properties)
      places.emplace(property.name, places.size());
  }
  for (const SchemaShape::Property& property : other.properties) {
    if (const auto place = places.find(property.name); place == places.end()) {
      shape.properties.push_back(property);
    } else {
      append_new(shape.properties[place->second].schemas, property.schemas, budget);
      shape.properties[place->second].required |= property.required;
    }
  }
  append_new(shape.key_rules, other.key_rules, budget);
  append_new(shape.key_schemas, other.key_schemas, budget);
  shape.property_count = shape.property_count & other.property_count;
}

}  // namespace

uint32_t json_types::of(const JsonNode& value) {
  switch (value.kind) {
    case JsonNode::Kind::null: return null;
    case JsonNode::Kind::boolean: return boolean;
    case JsonNode::Kind::number: return value.number == std::floor(value.number) ? integer : fraction;
    case JsonNode::Kind::string: return string;
    case JsonNode::Kind::array: return array;
    default: return object;
  }
}

SchemaRef SchemaRef::nothing() {
  static const JsonNode schema = JsonNode::parse("false");
  return {&schema};
}

void SchemaShape::intersect(const SchemaShape& other, GrammarBudget& budget) {
  budget.spend(weight() + other.weight());
  types &= other.types;
  intersect_values(*this, other, budget);
  tighten_bound(lowest, other.lowest, 1);
  tighten_bound(highest, other.highest, -1);
  append_new(divisors, other.divisors, budget);
  length = length & other.length;
  append_new(texts, other.texts, budget);
  intersect_items(*this, other, budget);
  intersect_properties(*this, other, budget);
  append_new(choices, other.choices, budget);
  append_new(excluded, other.excluded, budget);
}

size_t SchemaShape::weight() const {
  size_t steps = 12 + (values ? values->size() / 4 : 0) + divisors.size() + later_items.size() +
                 contained.size() + key_schemas.size() + excluded.size() / 2;
  for (const TextCondition& text : texts) steps += 2 + text.texts.size();
  for (const SchemaList& item : first_items) steps += 1 + item.size();
  for (const Property& property : properties)
    steps += 1 + property.name.size() / 64 + property.schemas.size();
  for (const KeyRule& rule : key_rules) steps += 2 + rule.properties.size() + rule.patterns.size();
  for (const std::vector<SchemaList>& choice : choices) {
    for (const SchemaList& list : choice) steps += 1 + list.size();
  }
  return steps;
}

SchemaList& SchemaShape::first_item(size_t index, GrammarBudget& budget) {
  while (first_items.size() <= index) {
    budget.spend(1 + later_items.size());
    first_items.push_back(later_items);
  }
  return first_items[index];
}

const SchemaShape::Property* SchemaShape::find_property(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : &*found;
}

SchemaShape::Property& SchemaShape::property(std::string_view name) {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? properties.emplace_back(Property{name}) : *found;
}

bool SchemaShape::writes_any_key() const {
  const auto has_others = [](const KeyRule& rule) { return rule.others.has_value(); };
  const auto forbids_others = [](const KeyRule& rule) { return rule.others && rule.others->is_nothing(); };
  if (std::ranges::any_of(key_rules, forbids_others)) return false;
  return key_rules.empty() || std::ranges::any_of(key_rules, has_others) ||
         (property_count.least > std::ssize(properties) && !has_key_patterns());
}

bool SchemaShape::has_key_patterns() const {
  return std::ranges::any_of(key_rules, [](const KeyRule& rule) { return !rule.patterns.empty(); });
}

}  // namespace infer_dist::text
