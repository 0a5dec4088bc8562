#include "text/grammar/schema/schema_solver.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "text/grammar/schema/shape_difference.h"

namespace infer_dist::text {

std::vector<SchemaShape> SchemaSolver::solve(const SchemaList& schemas) {
  const std::vector<SchemaShape>& read = matcher_.reader().shapes(schemas);
  std::vector<SchemaShape> solved, pending(read.rbegin(), read.rend());
  while (!pending.empty()) {
    SchemaShape shape = std::move(pending.back());
    pending.pop_back();
    matcher_.budget().spend(shape.weight());
    if (shape.values || (shape.choices.empty() && shape.excluded.empty())) {
      finish(shape);
      if (shape.types != 0) solved.push_back(std::move(shape));
      check_alternatives(solved.size());
      continue;
    }
    std::vector<SchemaShape> cases =
        shape.choices.empty() ? expand_exclusions(std::move(shape)) : expand_choice(std::move(shape));
    std::move(cases.rbegin(), cases.rend(), std::back_inserter(pending));
  }
  return solved;
}

std::vector<SchemaShape> SchemaSolver::expand_choice(SchemaShape shape) {
  const std::vector<SchemaList> choice = std::move(shape.choices.front());
  shape.choices.erase(shape.choices.begin());
  std::vector<SchemaShape> cases;
  for (const SchemaList& schemas : choice) {
    std::vector<SchemaShape> narrowed = {shape};
    matcher_.reader().intersect(narrowed, matcher_.reader().shapes(schemas));
    for (SchemaShape& each : narrowed) {
      if (matcher_.shared_types(each, each) != 0) cases.push_back(std::move(each));
    }
  }
  return cases;
}

std::vector<SchemaShape> SchemaSolver::expand_exclusions(SchemaShape shape) {
  const SchemaList excluded = std::exchange(shape.excluded, {});
  std::vector<SchemaShape> cases;
  if (matcher_.shared_types(shape, shape) != 0) cases.push_back(std::move(shape));
  for (const SchemaRef& schema : excluded) {
    for (const SchemaShape& avoided : matcher_.reader().shapes_of(schema)) subtract(cases, avoided);
  }
  return cases;
}

void SchemaSolver::subtract(std::vector<SchemaShape>& shapes, const SchemaShape& avoided) {
  const auto has_value = [&](const SchemaList& schemas) { return is_satisfiable(schemas); };
  for (SchemaShape& shape : std::exchange(shapes, {})) {
    if (shapes.size() >= max_exclusion_cases) break;
    if (matcher_.shared_types(shape, avoided) == 0) {
      shapes.push_back(std::move(shape));
    } else {
      std::ranges::move(subtract_shape(shape, avoided, matcher_, has_value), std::back_inserter(shapes));
    }
  }
}

void SchemaSolver::finish(SchemaShape& shape) {
  if (shape.values) {
    std::erase_if(*shape.values,
                  [&](const JsonNode* value) { return !matcher_.admits_listed(shape, *value); });
    shape = {.types = shape.values->empty() ? 0 : shape.types, .values = std::move(shape.values)};
    return;
  }
  narrow_formats(shape);
  // The items that `contains` asks for come first, or after a tuple's own items if there is room for them.
  for (const SchemaShape::Contained& wanted : std::exchange(shape.contained, {})) {
    const bool has_room = std::ssize(shape.first_items) + wanted.least <= shape.item_count.most &&
                          std::ranges::none_of(shape.later_items, &SchemaRef::is_nothing);
    const size_t first = has_room ? shape.first_items.size() : 0;
    for (size_t index = first; index < first + wanted.least; ++index) {
      shape.first_item(index, matcher_.budget()).push_back(wanted.schema);
      shape.item_count.least = std::max(shape.item_count.least, static_cast<int32_t>(index) + 1);
    }
  }
}

bool SchemaSolver::is_satisfiable(const SchemaList& schemas) {
  constexpr int max_depth = 2;
  if (const auto known = satisfiable_.find(schemas); known != satisfiable_.end()) return known->second;
  if (depth_ == max_depth) return true;
  ++depth_;
  const bool result = !solve(schemas).empty();
  --depth_;
  return satisfiable_[schemas] = result;
}

std::vector<SchemaShape> SchemaSolver::solve_unambiguously(const SchemaList& schemas) {
  std::vector<SchemaShape> shapes = solve(schemas), result;
  // Constants are spelled with sorted keys, and so agree with each other. They go last, where an overlap
  // costs only the constant.
  std::ranges::stable_partition(shapes, [](const SchemaShape& shape) { return !shape.values; });
  for (size_t index = 0; index < shapes.size(); ++index) {
    std::vector<SchemaShape> cases = {shapes[index]};
    for (size_t earlier = 0; earlier < index && !shapes[earlier].values; ++earlier) {
      SchemaShape avoided = shapes[earlier];
      matcher_.budget().spend(avoided.weight());
      avoided.types &=
          json_types::array | (order_keys_alike(avoided, shapes[index]) ? 0 : json_types::object);
      subtract(cases, avoided);
    }
    std::ranges::move(cases, std::back_inserter(result));
    check_alternatives(result.size());
  }
  return result;
}

bool SchemaSolver::order_keys_alike(const SchemaShape& left, const SchemaShape& right) {
  if (right.values || left.writes_any_key() || left.has_key_patterns()) return false;
  if (right.writes_any_key() || right.has_key_patterns()) return false;
  matcher_.budget().spend(left.properties.size() * right.properties.size() / 32);
  const SchemaShape::Property* previous = right.properties.data();
  for (const SchemaShape::Property& property : left.properties) {
    const SchemaShape::Property* twin = right.find_property(property.name);
    if (twin == nullptr) continue;
    if (twin < std::exchange(previous, twin)) return false;
    const SchemaList schemas = matcher_.property_schemas(left, property);
    const auto nests = [](const SchemaShape& shape) {
      return (shape.types & (json_types::array | json_types::object)) != 0;
    };
    if (schemas != matcher_.property_schemas(right, *twin) &&
        std::ranges::any_of(matcher_.reader().shapes(schemas), nests)) {
      return false;
    }
  }
  return true;
}

bool may_have_member(const JsonNode& schema, std::string_view name, const JsonNode& value) {
  GrammarBudget budget;
  SchemaMatcher matcher(schema, budget);
  return std::ranges::any_of(SchemaSolver(matcher).solve({{&schema}}), [&](const SchemaShape& shape) {
    return (shape.types & json_types::object) != 0 &&
           matcher.satisfies(matcher.property_schemas(shape, name), value);
  });
}

}  // namespace infer_dist::text
