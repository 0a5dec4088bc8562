#include "text/grammar/schema/further_keys.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace infer_dist::text {
namespace {

// Keys that match the same patterns. A key on which the dialects disagree is in no group.
struct KeyGroup {
  TextDfa keys;
  std::set<std::string_view> patterns;
};

// The keys that `propertyNames` allows, without the named ones.
TextDfa allowed_further_keys(const SchemaShape& shape, SchemaMatcher& matcher, SchemaSolver& solver) {
  GrammarBudget& budget = matcher.budget();
  TextDfa allowed;
  for (const SchemaShape& name : solver.solve(shape.key_schemas)) {
    if ((name.types & json_types::string) == 0) continue;
    std::vector<std::string_view> listed;
    for (const JsonNode* value : name.values.value_or(std::vector<const JsonNode*>())) {
      if (value->kind == JsonNode::Kind::string) listed.emplace_back(value->text);
    }
    TextDfa keys = name.values ? TextDfa::of_texts(listed, budget) : matcher.texts().all_of(name.texts);
    budget.spend(name.length.least);
    keys = keys.intersection(TextDfa::at_least(name.length.least), budget);
    if (name.length.most != CountRange::unlimited) {
      // Nobody writes a longer key, and each length multiplies the states.
      const int32_t most = std::min(name.length.most, std::max(name.length.least, 256));
      keys = keys.intersection(TextDfa::at_least(most + 1).complement(budget), budget);
    }
    allowed = allowed.united(keys, budget);
  }
  std::vector<std::string_view> names;
  names.reserve(shape.properties.size());
  for (const SchemaShape::Property& property : shape.properties) names.push_back(property.name);
  return allowed.intersection(TextDfa::of_texts(names, budget).complement(budget), budget);
}

// Splits each group into the keys that match `pattern` and those that do not.
void split_key_groups(std::vector<KeyGroup>& groups, std::string_view pattern, SchemaMatcher& matcher) {
  TextConditions& texts = matcher.texts();
  GrammarBudget& budget = matcher.budget();
  for (KeyGroup& group : std::exchange(groups, {})) {
    if (!group.keys.intersection(texts.pattern(pattern, Reading::lenient), budget).empty()) {
      KeyGroup matching{group.keys.intersection(texts.pattern(pattern, Reading::strict), budget),
                        group.patterns};
      matching.patterns.insert(pattern);
      if (!matching.keys.empty()) groups.push_back(std::move(matching));
      group.keys = group.keys.intersection(texts.pattern(pattern, Reading::lenient, true), budget);
    }
    if (!group.keys.empty()) groups.push_back(std::move(group));
  }
}

SchemaList schemas_of_group(const SchemaShape& shape, const std::set<std::string_view>& matched,
                            GrammarBudget& budget) {
  SchemaList schemas;
  for (const KeyRule& rule : shape.key_rules) {
    const size_t before = schemas.size();
    budget.spend(1 + rule.patterns.size() * matched.size());
    for (const JsonNode* patterns : rule.patterns) {
      for (const std::string_view pattern : matched) {
        if (const JsonNode* schema = patterns->find(pattern)) schemas.push_back({schema, rule.reading});
      }
    }
    if (schemas.size() == before && rule.others) schemas.push_back(*rule.others);
  }
  return schemas;
}

}  // namespace

std::vector<FurtherKeys> find_further_keys(const SchemaShape& shape, SchemaMatcher& matcher,
                                           SchemaSolver& solver) {
  GrammarBudget& budget = matcher.budget();
  if (!shape.has_key_patterns() && !shape.writes_any_key()) return {};
  if (!shape.has_key_patterns() && shape.key_schemas.empty())
    return {{std::nullopt, schemas_of_group(shape, {}, budget)}};

  std::set<std::string_view> patterns;
  for (const KeyRule& rule : shape.key_rules) {
    for (const JsonNode* keyword : rule.patterns) {
      for (const JsonNode& pattern : keyword->children) patterns.insert(pattern.key);
    }
  }
  const TextDfa allowed = allowed_further_keys(shape, matcher, solver);
  std::vector<KeyGroup> groups;
  if (shape.writes_any_key()) groups.push_back({allowed});
  for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
    split_key_groups(groups, *pattern, matcher);
    if (shape.writes_any_key()) continue;
    // The keys that match nothing are not written, and their large DFA is never built. So add those for which
    // this pattern is the first to match.
    std::vector<KeyGroup> first = {
        {allowed.intersection(matcher.texts().pattern(*pattern, Reading::strict), budget), {*pattern}}};
    for (auto earlier = patterns.begin(); earlier != pattern; ++earlier) {
      split_key_groups(first, *earlier, matcher);
      std::erase_if(first, [](const KeyGroup& group) { return group.patterns.size() > 1; });
    }
    groups.insert(groups.end(), first.begin(), first.end());
  }
  std::vector<FurtherKeys> further;
  for (KeyGroup& group : groups) {
    SchemaList schemas = schemas_of_group(shape, group.patterns, budget);
    if (std::ranges::none_of(schemas, &SchemaRef::is_nothing))
      further.push_back({std::move(group.keys), std::move(schemas)});
  }
  return further;
}

}  // namespace infer_dist::text
