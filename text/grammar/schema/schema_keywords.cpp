#include "text/grammar/schema/schema_keywords.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/format.h"
#include "text/grammar/regex/regex_parser.h"
#include "text/grammar/schema/string_formats.h"

namespace infer_dist::text {
namespace {

// The drafts that have a keyword. `no_draft` marks one that validators may ignore, or that we enforce more
// strictly than they do.
constexpr CountRange any_draft, no_draft = {1, 0};
const std::map<std::string_view, CountRange>& asserting_keywords() {
  static const std::map<std::string_view, CountRange> keywords = {{"$dynamicRef", {2020}},
                                                                  {"$recursiveRef", {2019, 2019}},
                                                                  {"$ref", any_draft},
                                                                  {"additionalProperties", any_draft},
                                                                  {"allOf", {4}},
                                                                  {"anyOf", {4}},
                                                                  {"const", {6}},
                                                                  {"contains", {6}},
                                                                  {"dependencies", {3, 7}},
                                                                  {"dependentRequired", {2019}},
                                                                  {"dependentSchemas", {2019}},
                                                                  {"disallow", {3, 3}},
                                                                  {"divisibleBy", {3, 3}},
                                                                  {"enum", any_draft},
                                                                  {"exclusiveMaximum", any_draft},
                                                                  {"exclusiveMinimum", any_draft},
                                                                  {"extends", {3, 3}},
                                                                  {"format", no_draft},
                                                                  {"if", {7}},
                                                                  {"items", any_draft},
                                                                  {"maxContains", {2019}},
                                                                  {"maxItems", any_draft},
                                                                  {"maxLength", any_draft},
                                                                  {"maxProperties", {4}},
                                                                  {"maximum", any_draft},
                                                                  {"minItems", any_draft},
                                                                  {"minLength", any_draft},
                                                                  {"minProperties", {4}},
                                                                  {"minimum", any_draft},
                                                                  {"multipleOf", {4}},
                                                                  {"not", {4}},
                                                                  {"oneOf", {4}},
                                                                  {"pattern", any_draft},
                                                                  {"patternProperties", any_draft},
                                                                  {"prefixItems", {2020}},
                                                                  {"properties", any_draft},
                                                                  {"propertyNames", {6}},
                                                                  {"required", any_draft},
                                                                  {"type", any_draft},
                                                                  {"unevaluatedItems", {2019}},
                                                                  {"unevaluatedProperties", no_draft},
                                                                  {"uniqueItems", any_draft}};
  return keywords;
}

constexpr std::string_view unsupported_keywords[] = {"$dynamicRef", "$recursiveRef", "disallow",
                                                     "maxContains", "unevaluatedItems"};

constexpr std::pair<std::string_view, uint32_t> schema_type_names[] = {
    {"null", json_types::null},     {"boolean", json_types::boolean}, {"integer", json_types::integer},
    {"number", json_types::number}, {"string", json_types::string},   {"array", json_types::array},
    {"object", json_types::object}, {"any", json_types::all}};

bool is_true(const JsonNode* node) {
  return node != nullptr && node->kind == JsonNode::Kind::boolean && node->text == "true";
}

class KeywordReader {
 public:
  KeywordReader(const JsonNode& schema, Reading reading, const SchemaDocument& document,
                GrammarBudget& budget)
      : schema_(schema), reading_(reading), document_(document), budget_(budget) {}

  SchemaShape read() {
    for (const JsonNode& keyword : schema_.children) {
      if (!is_asserting(keyword, reading_, document_.draft())) continue;
      if (std::ranges::count(unsupported_keywords, keyword.key) > 0) {
        throw GrammarError(GrammarError::Kind::unsupported, "the keyword {} at {} is not supported",
                           quote(keyword.key), document_.path(keyword));
      }
      read_for_any_type(keyword);
      read_for_numbers(keyword);
      read_for_strings(keyword);
      read_for_arrays(keyword);
      read_for_objects(keyword);
    }
    if (key_rule_.others || !key_rule_.properties.empty() || !key_rule_.patterns.empty()) {
      key_rule_.reading = reading_;
      shape_.key_rules.push_back(std::move(key_rule_));
    }
    if (const JsonNode* required = schema_.find("required")) read_required(*required);
    return std::move(shape_);
  }

 private:
  SchemaRef part(const JsonNode& node) const { return {&node, reading_}; }

  void read_for_any_type(const JsonNode& keyword) {
    if (keyword.key == "type") {
      shape_.types &= read_types(keyword);
    } else if (keyword.key == "const" || keyword.key == "enum") {
      SchemaShape listed{.values = std::vector<const JsonNode*>()};
      if (keyword.key == "const") {
        listed.values->push_back(&keyword);
      } else {
        for (const JsonNode& value : document_.list(keyword)) listed.values->push_back(&value);
      }
      shape_.intersect(listed, budget_);
    }
  }

  void read_for_numbers(const JsonNode& keyword) {
    const std::string_view name = keyword.key;
    if (name == "multipleOf" || name == "divisibleBy") {
      shape_.divisors.push_back({read_step(keyword)});
    } else if (const bool is_lower = name.ends_with("inimum"); is_lower || name.ends_with("aximum")) {
      // Up to draft 4, exclusiveMinimum is a flag beside minimum.
      const bool names_exclusive = name.starts_with("exclusive");
      if (names_exclusive && keyword.kind == JsonNode::Kind::boolean) return;
      document_.expect(keyword.kind == JsonNode::Kind::number, keyword, "a number");
      const bool flagged = is_true(schema_.find(is_lower ? "exclusiveMinimum" : "exclusiveMaximum"));
      SchemaShape bounded;
      (is_lower ? bounded.lowest : bounded.highest) = NumberBound{keyword.number, names_exclusive || flagged};
      shape_.intersect(bounded, budget_);
    }
  }

  void read_for_strings(const JsonNode& keyword) {
    const std::string_view name = keyword.key;
    if (name == "minLength") {
      shape_.length.least = read_count(keyword);
    } else if (name == "maxLength") {
      shape_.length.most = read_count(keyword);
    } else if (name == "pattern") {
      document_.expect(keyword.kind == JsonNode::Kind::string, keyword, "a string");
      check_pattern(keyword.text, keyword);
      shape_.texts.push_back({TextCondition::Kind::pattern, {keyword.text}, reading_});
    } else if (name == "format" && find_string_format(keyword.text) != nullptr) {
      shape_.texts.push_back({TextCondition::Kind::format, {keyword.text}});
    }
  }

  void read_for_arrays(const JsonNode& keyword) {
    const std::string_view name = keyword.key;
    if (name == "minItems") {
      shape_.item_count.least = read_count(keyword);
    } else if (name == "maxItems") {
      shape_.item_count.most = read_count(keyword);
    } else if (name == "uniqueItems") {
      document_.expect(keyword.kind == JsonNode::Kind::boolean, keyword, "true or false");
      shape_.unique_items = is_true(&keyword);
    } else if (name == "contains") {
      const JsonNode* least = schema_.find("minContains");
      shape_.contained.push_back({part(keyword), least != nullptr ? read_count(*least) : 1});
    } else if (name == "items" && keyword.kind != JsonNode::Kind::array) {
      shape_.later_items = {part(keyword)};
    } else if (name == "items" || name == "prefixItems") {
      // Before 2020, `items` could be the list that is now `prefixItems`, with `additionalItems` after it.
      document_.expect(shape_.first_items.empty(), keyword,
                       "absent, since the first items are already listed");
      for (const JsonNode& item : document_.list(keyword)) shape_.first_items.push_back({part(item)});
      const JsonNode* later = name == "items" ? schema_.find("additionalItems") : nullptr;
      if (later != nullptr) shape_.later_items = {part(*later)};
    }
  }

  void read_for_objects(const JsonNode& keyword) {
    const std::string_view name = keyword.key;
    if (name == "minProperties") {
      shape_.property_count.least = read_count(keyword);
    } else if (name == "maxProperties") {
      shape_.property_count.most = read_count(keyword);
    } else if (name == "properties") {
      // In draft 3, a property's own schema says "required": true.
      const bool has_flags = reading_ == Reading::strict || document_.draft() == 3;
      for (const JsonNode& property : document_.members(keyword))
        shape_.properties.push_back({property.key, {}, has_flags && is_true(property.find("required"))});
      key_rule_.properties = {&keyword};
    } else if (name == "patternProperties") {
      for (const JsonNode& property : document_.members(keyword)) check_pattern(property.key, keyword);
      if (!keyword.children.empty()) key_rule_.patterns = {&keyword};
    } else if (name == "additionalProperties") {
      key_rule_.others = part(keyword);
    } else if (name == "propertyNames") {
      shape_.key_schemas = {part(keyword)};
    }
  }

  void read_required(const JsonNode& keyword) {
    if (keyword.kind == JsonNode::Kind::boolean) return;  // draft 3's flag, which the parent reads
    std::map<std::string_view, size_t> places;
    for (const SchemaShape::Property& property : shape_.properties)
      places.emplace(property.name, places.size());
    for (const JsonNode& name : document_.list(keyword)) {
      document_.expect(name.kind == JsonNode::Kind::string, name, "a property's name");
      const auto [place, is_new] = places.emplace(name.text, places.size());
      if (is_new) shape_.properties.push_back({name.text});
      shape_.properties[place->second].required = true;
    }
  }

  uint32_t read_types(const JsonNode& keyword) const {
    const auto read_one = [&](const JsonNode& type) {
      const auto* found = std::ranges::find_if(schema_type_names,
                                               [&](const auto& entry) { return entry.first == type.text; });
      document_.expect(type.kind == JsonNode::Kind::string && found != std::end(schema_type_names), type,
                       R"("object", "array", "string", "number", "integer", "boolean" or "null")");
      return found->second;
    };
    if (keyword.kind != JsonNode::Kind::array) return read_one(keyword);
    uint32_t types = 0;
    for (const JsonNode& type : keyword.children) types |= read_one(type);
    return types;
  }

  int32_t read_count(const JsonNode& keyword) const {
    const long double count = keyword.number;
    document_.expect(keyword.kind == JsonNode::Kind::number && count >= 0 && count == std::floor(count),
                     keyword, "an integer of at least 0");
    return static_cast<int32_t>(std::min<long double>(count, CountRange::unlimited));
  }

  long double read_step(const JsonNode& keyword) const {
    document_.expect(keyword.kind == JsonNode::Kind::number && keyword.number > 0, keyword,
                     "a number above 0");
    const long double scaled = std::ldexp(keyword.number, Divisor::exact_fraction_bits);
    if (keyword.number <= 1e15L && scaled == std::floor(scaled)) return keyword.number;
    throw GrammarError(
        GrammarError::Kind::unsupported,
        "the step {} at {} is not supported, since validators disagree on its multiples: use an "
        "integer, a binary fraction such as 0.25, or an enum instead",
        keyword.text, document_.path(keyword));
  }

  // Patterns are compiled on demand, when their place is no longer known. So their syntax is checked here.
  void check_pattern(std::string_view pattern, const JsonNode& place) {
    try {
      parse_regex(pattern, budget_);
    } catch (const GrammarError& error) {
      throw GrammarError(error.kind(), "{}: {}", document_.path(place), error.what());
    }
  }

  const JsonNode& schema_;
  Reading reading_;
  const SchemaDocument& document_;
  GrammarBudget& budget_;
  SchemaShape shape_;
  KeyRule key_rule_;
};

}  // namespace

bool is_asserting(const JsonNode& keyword, Reading reading, int draft) {
  const auto found = asserting_keywords().find(keyword.key);
  if (found == asserting_keywords().end()) return false;
  // Outside draft 3, other tools use these words for annotations of their own.
  if (keyword.key == "extends" || keyword.key == "disallow") return draft == 3;
  return reading == Reading::strict || found->second.holds(draft);
}

SchemaShape read_own_keywords(const JsonNode& schema, Reading reading, const SchemaDocument& document,
                              GrammarBudget& budget) {
  return KeywordReader(schema, reading, document, budget).read();
}

}  // namespace infer_dist::text
