#include "text/grammar/schema/schema_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/schema/schema_keywords.h"

namespace infer_dist::text {

void check_alternatives(size_t count) {
  if (count <= max_grammar_alternatives) return;
  throw GrammarError(GrammarError::Kind::too_large, "it gives a value more than {} alternatives",
                     max_grammar_alternatives);
}

const std::vector<SchemaShape>& SchemaReader::shapes(const SchemaList& schemas) {
  if (schemas.size() == 1) return shapes_of(schemas[0]);
  if (const auto known = known_lists_.find(schemas); known != known_lists_.end()) return known->second;
  std::vector<SchemaShape> result(1);
  for (const SchemaRef& schema : simplify(schemas)) intersect(result, shapes_of(schema));
  return known_lists_[schemas] = std::move(result);
}

const std::vector<SchemaShape>& SchemaReader::shapes_of(SchemaRef schema) {
  schema = dereference(schema);
  const auto [known, is_new] = known_.try_emplace(schema);
  if (is_new) {
    if (++depth_ > max_grammar_nesting) {
      throw GrammarError(GrammarError::Kind::too_large, "$ref, allOf and anyOf nest more than {} deep",
                         max_grammar_nesting);
    }
    known->second = read(schema);
    --depth_;
  }
  if (!known->second) {
    throw GrammarError(GrammarError::Kind::invalid, "{} refers to itself for the same value",
                       document_.path(*schema.node));
  }
  return *known->second;
}

SchemaRef SchemaReader::dereference(SchemaRef schema) {
  const JsonNode* reference = schema.node->find("$ref");
  if (reference == nullptr) return schema;
  const auto [known, is_new] = dereferenced_.try_emplace(schema.node, schema.node);
  const auto asserts = [&](const JsonNode& keyword) {
    return is_asserting(keyword, Reading::strict, document_.draft());
  };
  if (is_new && std::ranges::count_if(schema.node->children, asserts) == 1)
    known->second = &document_.resolve(*reference);
  schema.node = known->second;
  return schema;
}

SchemaList SchemaReader::simplify(SchemaList schemas) {
  budget_.spend(schemas.size() * schemas.size() / 8);
  auto kept = schemas.begin();
  for (const SchemaRef& schema : schemas) {
    *kept = dereference(schema);
    if (std::find(schemas.begin(), kept, *kept) == kept) ++kept;
  }
  schemas.erase(kept, schemas.end());
  return schemas;
}

std::vector<SchemaShape> SchemaReader::read(SchemaRef schema) {
  const JsonNode& node = *schema.node;
  budget_.spend(SchemaShape().weight());
  if (node.kind == JsonNode::Kind::boolean) return std::vector<SchemaShape>(schema.is_nothing() ? 0 : 1);
  document_.expect(node.kind == JsonNode::Kind::object, node, "a schema: an object, true or false");
  if (schema.negated) return {SchemaShape{.excluded = {!schema}}};
  // Before 2019, validators ignore all that stands beside a $ref.
  const JsonNode* reference = node.find("$ref");
  const bool only_reference =
      reference != nullptr && schema.reading == Reading::lenient && document_.draft() < 2019;
  std::vector<SchemaShape> result(1);
  if (!only_reference) result[0] = read_own_keywords(node, schema.reading, document_, budget_);
  for (const JsonNode& keyword : node.children) {
    if (only_reference ? &keyword == reference : is_asserting(keyword, schema.reading, document_.draft()))
      apply(keyword, schema, result);
  }
  if (schema.reading == Reading::lenient) return result;
  if (const JsonNode* unevaluated = node.find("unevaluatedProperties"))
    apply_unevaluated(*unevaluated, result);
  // OpenAPI's discriminator asserts nothing, but pydantic cannot read a union without its tag, even one that
  // has a default.
  const JsonNode* discriminator = node.find("discriminator");
  if (const JsonNode* tag = discriminator != nullptr ? discriminator->find("propertyName") : nullptr) {
    for (SchemaShape& shape : result) {
      if (shape.find_property(tag->text) != nullptr) shape.property(tag->text).required = true;
    }
  }
  return result;
}

void SchemaReader::apply(const JsonNode& keyword, SchemaRef schema, std::vector<SchemaShape>& shapes) {
  const std::string_view name = keyword.key;
  const Reading reading = schema.reading;
  if (name == "$ref") {
    intersect(shapes, shapes_of({&document_.resolve(keyword), reading}));
  } else if (name == "extends" && keyword.kind != JsonNode::Kind::array) {
    intersect(shapes, shapes_of({&keyword, reading}));
  } else if (name == "allOf" || name == "extends") {
    for (const JsonNode& part : document_.list(keyword)) intersect(shapes, shapes_of({&part, reading}));
  } else if (name == "anyOf" || name == "oneOf") {
    intersect(shapes, read_alternatives(keyword, reading));
  } else if (name == "not") {
    intersect(shapes, shapes_of({&keyword, opposite(reading), true}));
  } else if (name == "if") {
    std::vector<SchemaList> branches = {{{&keyword, reading}}, {{&keyword, opposite(reading), true}}};
    if (const JsonNode* then = schema.node->find("then")) branches[0].push_back({then, reading});
    if (const JsonNode* otherwise = schema.node->find("else")) branches[1].push_back({otherwise, reading});
    if (branches[0].size() + branches[1].size() > 2) intersect(shapes, {SchemaShape{.choices = {branches}}});
  } else if (name.starts_with("dependen")) {
    intersect(shapes, {read_dependencies(keyword, reading)});
  }
}

std::vector<SchemaShape> SchemaReader::read_alternatives(const JsonNode& keyword, Reading reading) {
  SchemaList rivals;  // for oneOf: each alternative, as the others must avoid it
  if (keyword.key == "oneOf") {
    for (const JsonNode& part : document_.list(keyword)) rivals.push_back({&part, opposite(reading)});
    if (list_distinct_values(rivals)) rivals.clear();
  }
  std::vector<SchemaShape> alternatives;
  for (const JsonNode& part : document_.list(keyword)) {
    for (const SchemaShape& shape : shapes_of({&part, reading})) {
      SchemaShape& alternative = alternatives.emplace_back(shape);
      for (const SchemaRef& rival : rivals) {
        if (rival.node != &part) alternative.excluded.push_back(rival);
      }
      budget_.spend(alternative.weight());
    }
    check_alternatives(alternatives.size());
  }
  return alternatives;
}

bool SchemaReader::list_distinct_values(const SchemaList& schemas) {
  std::set<std::string> spellings;
  for (const SchemaRef& schema : schemas) {
    for (const SchemaShape& shape : shapes_of({schema.node, Reading::lenient})) {
      if (!shape.values) return false;
      for (const JsonNode* value : *shape.values) {
        const auto [spelling, is_new] = spellings.insert(value->canonical_spelling());
        budget_.spend(1 + spelling->size() / 8);
        if (!is_new) return false;
      }
    }
  }
  return true;
}

SchemaShape SchemaReader::read_dependencies(const JsonNode& keyword, Reading reading) {
  SchemaShape shape;
  for (const JsonNode& entry : document_.members(keyword)) {
    const SchemaRef present =
        make_schema(fmt::format(R"({{"type":"object","required":[{}]}})", spell_json_string(entry.key)));
    SchemaRef consequence{&entry, reading};
    if (entry.kind == JsonNode::Kind::string) {
      consequence = make_schema(fmt::format(R"({{"required":[{}]}})", entry.spelling()));
    } else if (entry.kind == JsonNode::Kind::array) {
      for (const JsonNode& name : entry.children)
        document_.expect(name.kind == JsonNode::Kind::string, name, "a property's name");
      consequence = make_schema(fmt::format(R"({{"required":{}}})", entry.spelling()));
    }
    shape.choices.push_back({{present, consequence}, {!present}});
  }
  return shape;
}

// Applies the keyword to every key that the shape's own rules leave open. A validator may count more keys as
// evaluated, such as those of a second anyOf alternative that also holds, which only allows more.
void SchemaReader::apply_unevaluated(const JsonNode& keyword, std::vector<SchemaShape>& shapes) const {
  for (SchemaShape& shape : shapes) {
    if (!shape.choices.empty()) {
      throw GrammarError(GrammarError::Kind::unsupported, "{} is not supported beside if or dependencies",
                         document_.path(keyword));
    }
    if (std::ranges::any_of(shape.key_rules, [](const KeyRule& rule) { return rule.others.has_value(); }))
      continue;
    KeyRule rest{.others = SchemaRef{&keyword}};
    for (const KeyRule& rule : shape.key_rules) {
      rest.properties.insert(rest.properties.end(), rule.properties.begin(), rule.properties.end());
      rest.patterns.insert(rest.patterns.end(), rule.patterns.begin(), rule.patterns.end());
    }
    shape.key_rules = {std::move(rest)};
  }
}

SchemaRef SchemaReader::make_schema(const std::string& json) {
  budget_.spend(32 + json.size());
  return {&made_.emplace_back(JsonNode::parse(json))};
}

void SchemaReader::intersect(std::vector<SchemaShape>& shapes, const std::vector<SchemaShape>& others) {
  std::vector<SchemaShape> result;
  for (const SchemaShape& shape : shapes) {
    for (const SchemaShape& other : others) {
      budget_.spend(1);
      if ((shape.types & other.types) == 0) continue;
      result.emplace_back(shape).intersect(other, budget_);
      if (result.back().types == 0) result.pop_back();
      check_alternatives(result.size());
    }
  }
  shapes = std::move(result);
}

}  // namespace infer_dist::text
