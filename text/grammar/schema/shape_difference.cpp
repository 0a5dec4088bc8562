#include "text/grammar/schema/shape_difference.h"

#include <algorithm>
#include <set>
#include <utility>

namespace infer_dist::text {
namespace {

class ShapeDifference {
 public:
  ShapeDifference(const SchemaShape& shape, const SchemaShape& avoided, SchemaMatcher& matcher,
                  const std::function<bool(const SchemaList&)>& is_satisfiable)
      : shape_(shape), avoided_(avoided), matcher_(matcher), is_satisfiable_(is_satisfiable) {}

  std::vector<SchemaShape> cases() {
    uint32_t shared = matcher_.shared_types(shape_, avoided_);
    if ((shared & json_types::number) != 0) shared |= shape_.types & json_types::number;
    add(~shared, {});
    if (shape_.values) {
      add_values(shared, *shape_.values);
      return std::move(cases_);
    }
    static const JsonNode constants = JsonNode::parse("[null, true, false]");
    add_values(shared & (json_types::null | json_types::boolean),
               {&constants.children[0], &constants.children[1], &constants.children[2]});
    shared &= ~(json_types::null | json_types::boolean);
    if ((shared & json_types::number) != 0) add_numbers();
    if ((shared & json_types::string) != 0) add_strings();
    if ((shared & json_types::array) != 0) add_arrays();
    if ((shared & json_types::object) != 0 && !add_objects()) shared &= ~json_types::object;
    for (const SchemaRef& schema : avoided_.excluded) add(shared, {.choices = {{{schema}}}});
    for (const std::vector<SchemaList>& choice : avoided_.choices) {
      // A choice fails if each of its lists has a schema that fails.
      SchemaShape failing;
      for (const SchemaList& list : choice) {
        std::vector<SchemaList>& failures = failing.choices.emplace_back();
        for (const SchemaRef& schema : list) failures.push_back({!schema});
      }
      add(shared, failing);
    }
    return std::move(cases_);
  }

 private:
  // Adds the case that the value has one of `types`, and matches `extra` too.
  void add(uint32_t types, const SchemaShape& extra) {
    if ((shape_.types & types & extra.types) == 0 || cases_.size() == max_exclusion_cases) return;
    SchemaShape narrowed = shape_;
    narrowed.types &= types;
    narrowed.intersect(extra, matcher_.budget());
    if (matcher_.shared_types(narrowed, narrowed) != 0) cases_.push_back(std::move(narrowed));
  }

  void add_values(uint32_t types, std::vector<const JsonNode*> values) {
    std::erase_if(values, [&](const JsonNode* value) {
      return (json_types::of(*value) & types) == 0 || matcher_.admits(avoided_, *value);
    });
    if (!values.empty()) add(types, {.values = std::move(values)});
  }

  // The counts below and above a range.
  void add_counts(uint32_t type, CountRange SchemaShape::* count, CountRange avoided) {
    for (const bool below : {true, false}) {
      if (below ? avoided.least == 0 : avoided.most == CountRange::unlimited) continue;
      SchemaShape extra;
      extra.*count = below ? CountRange{.most = avoided.least - 1} : CountRange{.least = avoided.most + 1};
      add(type, extra);
    }
  }

  // A list or an object differs from the listed ones if it has another size.
  void add_other_sizes(uint32_t type, CountRange SchemaShape::* count) {
    CountRange sizes{CountRange::unlimited, 0};
    for (const JsonNode* value : *avoided_.values) {
      const auto size = static_cast<int32_t>(value->children.size());
      if (json_types::of(*value) == type) sizes = {std::min(sizes.least, size), std::max(sizes.most, size)};
    }
    add_counts(type, count, sizes);
  }

  void add_numbers() {
    if (avoided_.values) {
      std::set<long double> numbers;
      for (const JsonNode* value : *avoided_.values) {
        if (value->kind == JsonNode::Kind::number) numbers.insert(value->number);
      }
      std::optional<NumberBound> previous;
      for (const long double number : numbers) {
        add(json_types::number, {.lowest = previous, .highest = NumberBound{number, true}});
        previous = NumberBound{number, true};
      }
      return add(json_types::number, {.lowest = previous});
    }
    const auto flipped = [](NumberBound bound) { return NumberBound{bound.value, !bound.exclusive}; };
    if (avoided_.lowest) add(json_types::number, {.highest = flipped(*avoided_.lowest)});
    if (avoided_.highest) add(json_types::number, {.lowest = flipped(*avoided_.highest)});
    if ((avoided_.types & json_types::fraction) == 0) add(json_types::number, {.divisors = {{1, true}}});
    for (const Divisor& divisor : avoided_.divisors)
      add(json_types::number, {.divisors = {{divisor.step, !divisor.negated}}});
  }

  void add_strings() {
    if (avoided_.values) {
      TextCondition unlisted{.kind = TextCondition::Kind::listed, .negated = true};
      for (const JsonNode* value : *avoided_.values) {
        if (value->kind == JsonNode::Kind::string) unlisted.texts.emplace_back(value->text);
      }
      return add(json_types::string, {.texts = {unlisted}});
    }
    add_counts(json_types::string, &SchemaShape::length, avoided_.length);
    for (TextCondition condition : avoided_.texts) {
      if (std::ranges::count(shape_.texts, condition) > 0) continue;
      condition.negated = !condition.negated;
      add(json_types::string, {.texts = {condition}});
    }
  }

  // Whether a value may satisfy `schemas` and fail `schema`.
  bool can_fail(SchemaList schemas, SchemaRef schema) {
    const JsonNode* target = matcher_.reader().dereference(schema).node;
    const bool is_implied = std::ranges::any_of(schemas, [&](const SchemaRef& own) {
      return own.negated == schema.negated && matcher_.reader().dereference(own).node == target;
    });
    if (is_implied || cases_.size() == max_exclusion_cases) return false;
    schemas.push_back(!schema);
    return is_satisfiable_(schemas);
  }

  void add_arrays() {
    if (avoided_.values) return add_other_sizes(json_types::array, &SchemaShape::item_count);
    add_counts(json_types::array, &SchemaShape::item_count, avoided_.item_count);
    // Of the items after the listed ones, only the first is made to fail.
    for (size_t index = 0; index <= std::max(shape_.first_items.size(), avoided_.first_items.size());
         ++index) {
      for (const SchemaRef& schema : avoided_.item_schemas(index)) {
        if (!can_fail(shape_.item_schemas(index), schema)) continue;
        SchemaShape extra{.item_count = {static_cast<int32_t>(index) + 1}};
        extra.first_item(index, matcher_.budget()).push_back(!schema);
        add(json_types::array, extra);
      }
    }
    for (const SchemaShape::Contained& wanted : avoided_.contained) {
      if (wanted.least > 0) add(json_types::array, {.later_items = {!wanted.schema}});
    }
  }

  void add_absent(std::string_view name) {
    add(json_types::object, {.properties = {{name, {SchemaRef::nothing()}}}});
  }

  void add_failing(std::string_view name) {
    const SchemaList own = matcher_.property_schemas(shape_, name);
    for (const SchemaRef& schema : matcher_.property_schemas(avoided_, name)) {
      if (can_fail(own, schema)) add(json_types::object, {.properties = {{name, {!schema}, true}}});
    }
  }

  // Returns false if the cases so far cover all objects that we would write anyway.
  bool add_objects() {
    if (avoided_.values) {
      add_other_sizes(json_types::object, &SchemaShape::property_count);
      return true;
    }
    matcher_.budget().spend(shape_.properties.size() * avoided_.properties.size() / 32);
    for (const SchemaShape::Property& property : avoided_.properties) {
      if (!property.required || shape_.find_property(property.name) != nullptr) continue;
      add_absent(property.name);
      return false;
    }
    const size_t before = cases_.size();
    for (const SchemaShape::Property& property : avoided_.properties) {
      if (property.required && !shape_.find_property(property.name)->required) add_absent(property.name);
    }
    add_counts(json_types::object, &SchemaShape::property_count, avoided_.property_count);
    for (const SchemaShape::Property& property : shape_.properties) add_failing(property.name);
    // Two dictionaries differ if one has a member, and all of its values fail the other's schema.
    for (const KeyRule& rule : avoided_.key_rules) {
      if (!shape_.writes_any_key() || !rule.others || !rule.properties.empty() || !rule.patterns.empty())
        continue;
      add(json_types::object, {.property_count = {1}, .key_rules = {{.others = !*rule.others}}});
    }
    // As a last resort, write a key that only the avoided schema mentions.
    if (cases_.size() > before) return true;
    for (const SchemaShape::Property& property : avoided_.properties) add_failing(property.name);
    return true;
  }

  const SchemaShape &shape_, &avoided_;
  SchemaMatcher& matcher_;
  const std::function<bool(const SchemaList&)>& is_satisfiable_;
  std::vector<SchemaShape> cases_;
};

}  // namespace

std::vector<SchemaShape> subtract_shape(const SchemaShape& shape, const SchemaShape& avoided,
                                        SchemaMatcher& matcher,
                                        const std::function<bool(const SchemaList&)>& is_satisfiable) {
  return ShapeDifference(shape, avoided, matcher, is_satisfiable).cases();
}

}  // namespace infer_dist::text
