#include "text/grammar/json_grammar.h"

#include <algorithm>
#include <array>

#include "text/grammar/json_rules.h"
#include "text/grammar/json_strings.h"
#include "text/grammar/regex/regex_compiler.h"

namespace infer_dist::text {
namespace {

const JsonNode& any_object() {
  static const JsonNode schema = JsonNode::parse(R"({"type":"object"})");
  return schema;
}

// Chat templates print a scalar argument with Python's str(), so models learn these spellings too.
constexpr std::pair<std::string_view, std::string_view> python_constants[] = {
    {"true", "True"}, {"false", "False"}, {"null", "None"}};

class TaggedMembers {
 public:
  using Position = Grammar::Position;

  TaggedMembers(GrammarBuilder& builder, JsonRules& rules, const MemberTags& tags)
      : builder_(builder), rules_(rules), dfa_rules_(builder, DfaRules::Spelling::plain), tags_(tags) {}

  void add_shape(Position rule, const SchemaShape& shape) {
    const std::vector<FurtherKeys> further = find_further_keys(shape, rules_.matcher(), rules_.solver());
    // Allow arbitrary names only if the schema lists none. Otherwise such a name could repeat a listed
    // property with a value that its schema forbids.
    const auto lists_properties = [](const KeyRule& keys) { return !keys.properties.empty(); };
    const bool is_open = !further.empty() && shape.properties.empty() &&
                         std::ranges::none_of(shape.key_rules, lists_properties);
    const CountRange count = shape.property_count;
    refuse_if(shape.values.has_value(), "enum or const");
    refuse_if(shape.has_key_patterns() || (is_open && further[0].keys), "patternProperties or propertyNames");
    refuse_if(count.least > std::ranges::count(shape.properties, true, &SchemaShape::Property::required) ||
                  count.most < (is_open ? CountRange::unlimited : std::ssize(shape.properties)),
              "minProperties or maxProperties");
    Position next = rule;
    for (const SchemaShape::Property& property : shape.properties) {
      const Position after = add_value(builder_.text(builder_.text(next, tags_.before_name), property.name),
                                       rules_.matcher().property_schemas(shape, property));
      if (!property.required) builder_.skip(next, after);
      next = after;
    }
    builder_.skip(next, Grammar::end);
    if (!is_open) return;
    const Position loop = builder_.add(), named = builder_.add();
    builder_.skip(rule, loop);
    builder_.call(
        builder_.text(loop, tags_.before_name),
        add_text_rule(builder_, std::array<std::string_view, 2>{tags_.after_name, "\n"}, {.least = 1}),
        named);
    const Position after = add_value(named, further[0].schemas);
    builder_.skip(after, loop);
    builder_.skip(after, Grammar::end);
  }

 private:
  static void refuse_if(bool is_used, std::string_view keywords) {
    if (!is_used) return;
    throw GrammarError(GrammarError::Kind::unsupported,
                       "{} for the whole object is not supported in this form of tool calls", keywords);
  }

  // Adds everything after a member's name: the rest of its tag, the value and the closing tag. Returns the
  // end.
  Position add_value(Position from, const SchemaList& schemas) {
    const Position rule = builder_.add(), after = builder_.add();
    std::vector<std::string> json_constants, constants;
    for (SchemaShape& shape : rules_.solver().solve(schemas)) {
      add_strings(rule, shape, constants);
      shape.types &= ~json_types::string;
      rules_.add_shape(rule, shape, json_constants);
    }
    for (const auto& [json, python] : python_constants) {
      if (std::ranges::count(json_constants, json) > 0) constants.emplace_back(python);
    }
    constants.insert(constants.end(), json_constants.begin(), json_constants.end());
    builder_.choice(rule, std::move(constants), Grammar::end);
    builder_.call(builder_.text(from, fmt::format("{}\n", tags_.after_name)), rule, after);
    return builder_.text(after, fmt::format("\n{}\n", tags_.after_value));
  }

  void add_strings(Position rule, const SchemaShape& shape, std::vector<std::string>& constants) {
    if (shape.values) {
      for (const JsonNode* value : *shape.values) {
        builder_.budget().spend(value->text.size());
        if (value->kind == JsonNode::Kind::string) constants.push_back(value->text);
      }
    } else if ((shape.types & json_types::string) != 0 && !shape.texts.empty()) {
      builder_.call(rule, dfa_rules_.add_rule(texts_without_tags(shape), shape.length), Grammar::end);
    } else if ((shape.types & json_types::string) != 0) {
      const auto [known, is_new] = text_rules_.try_emplace({shape.length.least, shape.length.most});
      if (is_new) {
        known->second =
            add_text_rule(builder_, std::array{tags_.before_name, tags_.after_value}, shape.length);
      }
      builder_.call(rule, known->second, Grammar::end);
    }
  }

  TextDfa texts_without_tags(const SchemaShape& shape) {
    GrammarBudget& budget = builder_.budget();
    RegexNode any_tag{RegexNode::Kind::alternation};
    for (const std::string_view tag : {tags_.before_name, tags_.after_value}) {
      RegexNode& letters = any_tag.children.emplace_back();
      for (const char32_t letter : tag)
        letters.children.push_back({RegexNode::Kind::character, {}, {.strict = {{letter, letter}}}});
    }
    const TextDfa with_tag = compile_regex(any_tag, RegexMatch::anywhere, Reading::strict, budget);
    return rules_.matcher().texts().all_of(shape.texts).intersection(with_tag.complement(budget), budget);
  }

  GrammarBuilder& builder_;
  JsonRules& rules_;
  DfaRules dfa_rules_;
  MemberTags tags_;
  std::map<std::pair<int32_t, int32_t>, Position> text_rules_;  // by minimum and maximum length
};

}  // namespace

Grammar::Position add_schema_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing) {
  JsonRules rules(builder, schema, spacing);
  const Grammar::Position rule = rules.value_rule({{&schema}});
  rules.fill_rules();
  return rule;
}

Grammar::Position add_object_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing) {
  JsonRules rules(builder, schema, spacing);
  const Grammar::Position rule = rules.value_rule({{&schema}, {&any_object()}});
  rules.fill_rules();
  return rule;
}

Grammar::Position add_tagged_members_rule(GrammarBuilder& builder, const JsonNode& schema,
                                          JsonSpacing spacing, const MemberTags& tags) {
  JsonRules rules(builder, schema, spacing);
  TaggedMembers members(builder, rules, tags);
  const Grammar::Position rule = builder.add();
  for (const SchemaShape& shape : rules.solver().solve({{&schema}, {&any_object()}}))
    members.add_shape(rule, shape);
  rules.fill_rules();
  return rule;
}

}  // namespace infer_dist::text
