#include "text/grammar/schema/schema_matcher.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// `sign` is 1 for lower bounds, and -1 for upper ones.
bool within_bound(long double number, const std::optional<NumberBound>& bound, int sign) {
  return !bound || sign * number > sign * bound->value || (number == bound->value && !bound->exclusive);
}

bool may_share_number(const SchemaShape& left, const SchemaShape& right) {
  const bool only_integers = (left.types & right.types & json_types::fraction) == 0;
  for (const auto& [one, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    if (one->lowest && other->highest &&
        !(within_bound(one->lowest->value, other->highest, -1) &&
          within_bound(other->highest->value, one->lowest, 1))) {
      return false;
    }
    for (const Divisor& divisor : one->divisors) {
      if (divisor.negated && divisor.step == 1 && only_integers) return false;
      if (std::ranges::count(other->divisors, Divisor{divisor.step, !divisor.negated}) > 0) return false;
    }
  }
  return true;
}

}  // namespace

SchemaList SchemaMatcher::property_schemas(const SchemaShape& shape, const SchemaShape::Property& property) {
  if (!shape.key_schemas.empty() &&
      !satisfies(shape.key_schemas, {JsonNode::Kind::string, std::string(property.name)})) {
    return {SchemaRef::nothing()};
  }
  SchemaList schemas;
  for (const KeyRule& rule : shape.key_rules) {
    budget_.spend(1 + rule.properties.size());
    bool covered = false;
    for (const JsonNode* properties : rule.properties) {
      const JsonNode* listed = properties->find(property.name);
      if (listed != nullptr) schemas.push_back({listed, rule.reading});
      covered = covered || listed != nullptr;
    }
    for (const JsonNode* patterns : rule.patterns) {
      budget_.spend(patterns->children.size() * (1 + property.name.size() / 16));
      // In the strict reading, a name that only some dialects match gets both this schema and `others`.
      for (const JsonNode& pattern : patterns->children) {
        if (texts_.pattern(pattern.key, opposite(rule.reading)).matches(property.name))
          schemas.push_back({&pattern, rule.reading});
        covered = covered || texts_.pattern(pattern.key, rule.reading).matches(property.name);
      }
    }
    if (!covered && rule.others) schemas.push_back(*rule.others);
  }
  schemas.insert(schemas.end(), property.schemas.begin(), property.schemas.end());
  return reader_.simplify(std::move(schemas));
}

SchemaList SchemaMatcher::property_schemas(const SchemaShape& shape, std::string_view name) {
  budget_.spend(shape.properties.size() / 32);
  const SchemaShape::Property* known = shape.find_property(name);
  return property_schemas(shape, known != nullptr ? *known : SchemaShape::Property{name});
}

bool SchemaMatcher::satisfies(const SchemaList& schemas, const JsonNode& value) {
  // A schema can lead back to itself through a negation, where the reader does not see the cycle.
  if (++depth_ > 2 * max_grammar_nesting) {
    throw GrammarError(GrammarError::Kind::too_large, "its conditions nest more than {} deep",
                       2 * max_grammar_nesting);
  }
  const bool result = std::ranges::all_of(schemas, [&](const SchemaRef& schema) {
    budget_.spend(1);
    return std::ranges::any_of(reader_.shapes_of(schema),
                               [&](const SchemaShape& shape) { return admits(shape, value); });
  });
  --depth_;
  return result;
}

bool SchemaMatcher::is_listed(const SchemaShape& shape, const JsonNode& value) {
  if (!shape.values) return true;
  budget_.spend(shape.values->size() * (1 + value.size() / 16) / 16);
  return std::ranges::any_of(*shape.values, [&](const JsonNode* listed) { return listed->equals(value); });
}

bool SchemaMatcher::admits(const SchemaShape& shape, const JsonNode& value) {
  return is_listed(shape, value) && admits_listed(shape, value);
}

bool SchemaMatcher::admits_listed(const SchemaShape& shape, const JsonNode& value) {
  const auto holds = [&](const SchemaList& schemas) { return satisfies(schemas, value); };
  return meets_keywords(shape, value) &&
         std::ranges::all_of(shape.choices,
                             [&](const auto& choice) { return std::ranges::any_of(choice, holds); }) &&
         std::ranges::none_of(shape.excluded, [&](const SchemaRef& schema) { return holds({schema}); });
}

bool SchemaMatcher::meets_keywords(const SchemaShape& shape, const JsonNode& value) {
  budget_.spend(1 + shape.divisors.size() + (1 + shape.texts.size()) * (value.text.size() / 16));
  if ((shape.types & json_types::of(value)) == 0) return false;
  const auto divides = [&](const Divisor& divisor) {
    return (std::fmod(value.number, divisor.step) == 0) != divisor.negated;
  };
  const auto matches = [&](const TextCondition& condition) {
    return texts_.dfa(condition).matches(value.text);
  };
  switch (value.kind) {
    case JsonNode::Kind::number:
      return within_bound(value.number, shape.lowest, 1) && within_bound(value.number, shape.highest, -1) &&
             std::ranges::all_of(shape.divisors, divides);
    case JsonNode::Kind::string:
      return shape.length.holds(count_characters(value.text)) && std::ranges::all_of(shape.texts, matches);
    case JsonNode::Kind::array: return meets_array_keywords(shape, value);
    case JsonNode::Kind::object: return meets_object_keywords(shape, value);
    default: return true;
  }
}

bool SchemaMatcher::meets_array_keywords(const SchemaShape& shape, const JsonNode& array) {
  const std::vector<JsonNode>& items = array.children;
  if (!shape.item_count.holds(std::ssize(items))) return false;
  budget_.spend(shape.unique_items ? array.size() : items.size());
  std::set<std::string> spellings;
  for (size_t index = 0; index < items.size(); ++index) {
    if (!satisfies(shape.item_schemas(index), items[index])) return false;
    if (shape.unique_items && !spellings.insert(items[index].canonical_spelling()).second) return false;
  }
  return std::ranges::all_of(shape.contained, [&](const SchemaShape::Contained& wanted) {
    const auto is_wanted = [&](const JsonNode& item) { return satisfies({wanted.schema}, item); };
    return std::ranges::count_if(items, is_wanted) >= wanted.least;
  });
}

bool SchemaMatcher::meets_object_keywords(const SchemaShape& shape, const JsonNode& object) {
  budget_.spend(shape.properties.size() / 4 + object.children.size());
  const auto is_missing = [&](const SchemaShape::Property& property) {
    return property.required && object.find(property.name) == nullptr;
  };
  const auto is_valid = [&](const JsonNode& member) {
    return satisfies(property_schemas(shape, member.key), member);
  };
  return shape.property_count.holds(std::ssize(object.children)) &&
         std::ranges::none_of(shape.properties, is_missing) && std::ranges::all_of(object.children, is_valid);
}

uint32_t SchemaMatcher::shared_types(const SchemaShape& left, const SchemaShape& right, int depth) {
  budget_.spend(1 + (left.divisors.size() + 1) * right.divisors.size());
  uint32_t types = left.types & right.types;
  if (types == 0) return 0;
  if (!left.values && right.values) return shared_types(right, left, depth);
  if (left.values) {
    uint32_t found = 0;
    budget_.spend(left.values->size() / 8);
    for (const JsonNode* value : *left.values) {
      const uint32_t type = json_types::of(*value);
      if ((types & ~found & type) == 0) continue;
      if (is_listed(right, *value) && meets_keywords(left, *value) && meets_keywords(right, *value))
        found |= type;
    }
    return found;
  }
  const auto has = [&](uint32_t type) { return (types & type) != 0; };
  if (has(json_types::number) && !may_share_number(left, right)) types &= ~json_types::number;
  if (has(json_types::string) && !may_share_string(left, right)) types &= ~json_types::string;
  if (has(json_types::array) && !may_share_array(left, right, depth)) types &= ~json_types::array;
  if (has(json_types::object) && !may_share_object(left, right, depth)) types &= ~json_types::object;
  return types;
}

bool SchemaMatcher::may_share(const SchemaList& left, const SchemaList& right, int depth) {
  constexpr int max_depth = 3;
  if (depth > max_depth) return true;
  for (const SchemaShape& one : reader_.shapes(left)) {
    for (const SchemaShape& other : reader_.shapes(right)) {
      if (shared_types(one, other, depth) != 0) return true;
    }
  }
  return false;
}

bool SchemaMatcher::may_share_string(const SchemaShape& left, const SchemaShape& right) {
  if ((left.length & right.length).empty()) return false;
  if (left.texts.empty() || right.texts.empty() || left.texts == right.texts) return true;
  std::vector<TextCondition> both = left.texts;
  both.insert(both.end(), right.texts.begin(), right.texts.end());
  return !texts_.all_of(both).empty();
}

bool SchemaMatcher::may_share_array(const SchemaShape& left, const SchemaShape& right, int depth) {
  const CountRange count = left.item_count & right.item_count;
  const size_t kinds = std::max(left.first_items.size(), right.first_items.size()) + 1;
  for (size_t index = 0; index < std::min<size_t>(count.least, kinds); ++index) {
    if (!may_share(left.item_schemas(index), right.item_schemas(index), depth + 1)) return false;
  }
  return !count.empty();
}

bool SchemaMatcher::may_share_object(const SchemaShape& left, const SchemaShape& right, int depth) {
  for (const auto& [one, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    budget_.spend(one->properties.size() / 32);
    for (const SchemaShape::Property& property : one->properties) {
      if (property.required &&
          !may_share(property_schemas(*one, property), property_schemas(*other, property.name), depth + 1)) {
        return false;
      }
    }
    if (&left == &right) break;
  }
  return !(left.property_count & right.property_count).empty();
}

}  // namespace infer_dist::text
