#include "text/grammar/json_rules.h"

#include "text/grammar/json_strings.h"

namespace infer_dist::text {

JsonRules::JsonRules(GrammarBuilder& builder, const JsonNode& document, JsonSpacing spacing)
    : builder_(builder),
      matcher_(document, builder.budget()),
      solver_(matcher_),
      dfa_rules_(builder, DfaRules::Spelling::json),
      spacing_(spacing),
      space_rule_(builder.add()) {
  constexpr int32_t max_indentation = 32;
  builder.any_of(space_rule_, " ", Grammar::end);
  const Position loop = builder.text(space_rule_, "\n"), body = builder.add();
  builder.repeat(loop, {0, max_indentation}, body, Grammar::end);
  builder.any_of(body, " \t", loop);
}

Grammar::Position JsonRules::value_rule(const SchemaList& schemas, bool canonical) {
  const auto [known, is_new] = value_rules_.try_emplace({matcher_.reader().simplify(schemas), canonical});
  if (is_new) {
    known->second = builder_.add();
    unfilled_.push_back(&*known);
  }
  return known->second;
}

void JsonRules::fill_rules() {
  for (size_t index = 0; index < unfilled_.size(); ++index) {  // the list grows during the loop
    const auto& [key, rule] = *unfilled_[index];
    canonical_ = key.second;
    std::vector<std::string> constants;
    for (const SchemaShape& shape :
         canonical_ ? solver_.solve_unambiguously(key.first) : solver_.solve(key.first))
      add_shape(rule, shape, constants);
    builder_.choice(rule, std::move(constants), Grammar::end);
  }
}

void JsonRules::add_shape(Position rule, const SchemaShape& shape, std::vector<std::string>& constants) {
  const auto has = [&](uint32_t type) { return (shape.types & type) != 0; };
  if (shape.values) {
    for (const JsonNode* value : *shape.values) {
      if (!has(json_types::of(*value))) continue;
      constants.push_back(canonical_ ? value->canonical_spelling() : value->spelling(spacing_));
      builder_.budget().spend(constants.back().size());
    }
    return;
  }
  if (has(json_types::null)) constants.emplace_back("null");
  if (has(json_types::boolean)) constants.insert(constants.end(), {"true", "false"});
  if (has(json_types::number)) builder_.call(rule, number_rule(shape), Grammar::end);
  if (has(json_types::string)) builder_.call(rule, string_rule(shape), Grammar::end);
  if (has(json_types::array) && !shape.item_count.empty()) add_array(rule, shape);
  if (has(json_types::object) && !shape.property_count.empty()) add_object(rule, shape);
}

Grammar::Position JsonRules::number_rule(const SchemaShape& shape) {
  const bool integer = (shape.types & json_types::fraction) == 0;
  const auto [known, is_new] = number_rules_.try_emplace(
      {integer, shape.lowest, shape.highest, shape.divisors, canonical_ && !integer});
  if (is_new) known->second = add_number_rule(builder_, known->first);
  return known->second;
}

Grammar::Position JsonRules::string_rule(const SchemaShape& shape) {
  const auto [known, is_new] =
      string_rules_.try_emplace({shape.length.least, shape.length.most, canonical_, shape.texts});
  if (!is_new) return known->second;
  // The rule for any string has the faster masks.
  const TextDfa* texts = shape.texts.empty() ? nullptr : &matcher_.texts().all_of(shape.texts);
  const bool is_any = texts == nullptr || (!canonical_ && !texts->empty() && texts->accepts_any_rest(0));
  return known->second = is_any ? add_string_rule(builder_, shape.length, canonical_)
                                : dfa_rules_.add_rule(*texts, shape.length);
}

Grammar::Position JsonRules::gap(Position from) {
  if (spacing_ == JsonSpacing::compact) return from;
  const Position to = builder_.add();
  builder_.skip(from, to);
  builder_.call(from, space_rule_, to);
  return to;
}

Grammar::Position JsonRules::value(Position from, const SchemaList& schemas, bool canonical) {
  const Position to = builder_.add();
  builder_.call(from, value_rule(schemas, canonical), to);
  return to;
}

Grammar::Position JsonRules::closing(char bracket, bool guarded) {
  const Position from = builder_.add();
  builder_.skip(builder_.delimiter(gap(from), bracket, guarded), Grammar::end);
  return from;
}

void JsonRules::add_array(Position rule, const SchemaShape& shape) {
  const int32_t least = shape.item_count.least, most = shape.item_count.most;
  const bool unique = shape.unique_items && most > 1;
  const Position opened = gap(builder_.delimiter(rule, '[', unique)), close = closing(']', unique);
  if (least == 0) builder_.any_of(opened, "]", Grammar::end);
  Position next = builder_.add();
  builder_.skip(opened, next);
  int32_t count = 0;
  // Adds the item after the first `count`, which with its followers of the same schemas makes `total` items.
  const auto add_item = [&](const SchemaList& schemas, int32_t total) {
    if (unique && count < least && total > 1) builder_.demand({next, false, total});
    // An item beyond maxItems gets an unreachable position, so that its schema is still checked for errors.
    return value(count++ < most ? next : builder_.add(), schemas, canonical_ || unique);
  };
  for (const SchemaList& schemas : shape.first_items) {
    const Position after = add_item(schemas, count + 1);
    if (count >= least) builder_.skip(after, close);
    next = after_comma(after, unique);
  }
  const Position loop = add_item(shape.later_items, least), body = builder_.add();
  const CountRange more{std::max(least - count, 0), most == CountRange::unlimited ? most : most - count};
  builder_.repeat(loop, more, body, close);
  builder_.skip(after_comma(body, unique), next);
}

}  // namespace infer_dist::text
