#include "text/grammar/json_rules.h"

#include "text/grammar/json_numbers.h"
#include "text/grammar/json_strings.h"

namespace infer_dist::text {

JsonRules::JsonRules(GrammarBuilder& builder, const JsonNode& document, JsonSpacing spacing)
    : builder_(builder), reader_(document, builder.budget()), spacing_(spacing), space_rule_(builder.add()) {
  constexpr int32_t max_indentation = 32;
  builder.any_of(space_rule_, " ", Grammar::end);
  const Position loop = builder.text(space_rule_, "\n"), body = builder.add();
  builder.repeat(loop, {0, max_indentation}, body, Grammar::end);
  builder.any_of(body, " \t", loop);
}

Grammar::Position JsonRules::value_rule(const SchemaList& schemas) {
  const auto [known, is_new] = value_rules_.try_emplace(schemas);
  if (is_new) {
    known->second = builder_.add();
    unfilled_.push_back(&*known);
  }
  return known->second;
}

void JsonRules::fill_rules() {
  for (size_t index = 0; index < unfilled_.size(); ++index) {  // the list grows during the loop
    const auto& [schemas, rule] = *unfilled_[index];
    std::vector<std::string> constants;
    for (const SchemaShape& shape : reader_.shapes(schemas)) add_shape(rule, shape, constants);
    builder_.choice(rule, std::move(constants), Grammar::end);
  }
}

void JsonRules::add_shape(Position rule, const SchemaShape& shape, std::vector<std::string>& constants) {
  if (shape.values) {
    for (const JsonNode* value : *shape.values) {
      std::string spelling = value->spelling(spacing_);
      builder_.budget().spend(spelling.size());
      if (shape.admits(*value)) constants.push_back(std::move(spelling));
    }
    return;
  }
  const auto has = [&](uint32_t type) { return (shape.types & type) != 0; };
  if (has(json_types::null)) constants.emplace_back("null");
  if (has(json_types::boolean)) constants.insert(constants.end(), {"true", "false"});
  if (has(json_types::number)) builder_.call(rule, number_rule(shape), Grammar::end);
  if (has(json_types::string)) builder_.call(rule, string_rule(shape.length), Grammar::end);
  if (has(json_types::array) && !shape.item_count.empty()) add_array(rule, shape);
  if (has(json_types::object)) add_object(rule, shape);
}

Grammar::Position JsonRules::number_rule(const SchemaShape& shape) {
  const bool integer = (shape.types & json_types::fraction) == 0;
  const auto [known, is_new] = number_rules_.try_emplace({integer, shape.lowest, shape.highest});
  if (is_new) known->second = add_number_rule(builder_, integer, shape.lowest, shape.highest);
  return known->second;
}

Grammar::Position JsonRules::string_rule(CountRange length) {
  const auto [known, is_new] = string_rules_.try_emplace({length.least, length.most});
  if (is_new) known->second = add_string_rule(builder_, length);
  return known->second;
}

Grammar::Position JsonRules::gap(Position from) {
  if (spacing_ == JsonSpacing::compact) return from;
  const Position to = builder_.add();
  builder_.skip(from, to);
  builder_.call(from, space_rule_, to);
  return to;
}

Grammar::Position JsonRules::value(Position from, const SchemaList& schemas) {
  const Position to = builder_.add();
  builder_.call(from, value_rule(schemas), to);
  return to;
}

Grammar::Position JsonRules::closing(std::string_view bracket) {
  const Position from = builder_.add();
  builder_.any_of(gap(from), bracket, Grammar::end);
  return from;
}

void JsonRules::add_array(Position rule, const SchemaShape& shape) {
  const auto [least, most] = shape.item_count;
  const Position opened = gap(builder_.text(rule, "[")), close = closing("]");
  if (least == 0) builder_.any_of(opened, "]", Grammar::end);
  Position next = builder_.add();
  builder_.skip(opened, next);
  int32_t count = 0;
  for (; count < std::ssize(shape.first_items); ++count) {
    // An item beyond maxItems gets an unreachable position, so that its schema is still checked for errors.
    const Position after = value(count < most ? next : builder_.add(), shape.first_items[count]);
    if (count + 1 >= least) builder_.skip(after, close);
    next = after_comma(after);
  }
  const Position loop = value(count < most ? next : builder_.add(), shape.later_items), body = builder_.add();
  ++count;
  const CountRange more{std::max(least - count, 0), most == CountRange::unlimited ? most : most - count};
  builder_.repeat(loop, more, body, close);
  builder_.skip(after_comma(body), next);
}

void JsonRules::add_object(Position rule, const SchemaShape& shape) {
  const Position close = closing("}");
  // The rule is built from the last property to the first. `next_key` is the position before any of the keys
  // that may follow the current property.
  Position next_key = builder_.add();
  bool may_close = true;
  const auto add_member = [&](Position after_key, const SchemaList& schemas) {
    const Position colon = builder_.text(after_key, ":"), spaced = builder_.add();
    if (spacing_ == JsonSpacing::free) builder_.any_of(colon, " ", spaced);
    builder_.skip(colon, spaced);
    const Position after = value(spaced, schemas);
    if (may_close) builder_.skip(after, close);
    builder_.skip(after_comma(after), next_key);
  };
  if (!shape.lists_properties || !shape.other_properties.empty()) {
    add_member(other_key(next_key, shape), shape.other_properties);
  }
  for (auto property = shape.properties.rbegin(); property != shape.properties.rend(); ++property) {
    const Position key = builder_.add();
    add_member(builder_.text(key, spell_json_string(property->name)), property->schemas);
    if (!property->required) builder_.skip(key, next_key);
    may_close = may_close && !property->required;
    next_key = key;
  }
  const Position opened = gap(builder_.text(rule, "{"));
  builder_.skip(opened, next_key);
  if (may_close) builder_.any_of(opened, "}", Grammar::end);
}

Grammar::Position JsonRules::other_key(Position from, const SchemaShape& shape) {
  const Position to = builder_.add();
  // Skip the large rule for additional keys if the schema forbids them, as most do.
  const auto forbids = [](const JsonNode* schema) { return schema->text == "false"; };
  if (std::ranges::any_of(shape.other_properties, forbids)) return to;
  std::vector<std::string_view> names;
  names.reserve(shape.properties.size());
  for (const SchemaShape::Property& property : shape.properties) names.push_back(property.name);
  builder_.call(from, add_other_key_rule(builder_, names), to);
  return to;
}

}  // namespace infer_dist::text
