// The part of JsonRules that writes objects.

#include <algorithm>

#include "text/grammar/json_rules.h"
#include "text/grammar/json_strings.h"

namespace infer_dist::text {

// Builds an object's rule from the last property to the first. Where the number of members matters, there is
// a layer of positions for each count of members so far. A counter would be smaller, but could run into a
// dead end, since it is not yet known which properties have a value at all.
class JsonRules::ObjectWriter {
 public:
  ObjectWriter(JsonRules& rules, const SchemaShape& shape)
      : rules_(rules),
        builder_(rules.builder_),
        shape_(shape),
        further_(find_further_keys(shape, rules.matcher_, rules.solver_)),
        count_(shape.property_count) {
    const int64_t required = std::ranges::count(shape.properties, true, &SchemaShape::Property::required);
    if (count_.least <= required) count_.least = 0;
    if (further_.empty() && count_.most >= std::ssize(shape.properties)) count_.most = CountRange::unlimited;
    if (count_.most != CountRange::unlimited) {
      constexpr int64_t enough_keys = 1000;
      count_.most = std::min<int64_t>(count_.most, std::max<int64_t>(count_.least, required + enough_keys));
    }
    // Only further keys can repeat, which must not count towards the minimum.
    distinct_keys_ = further_.empty() || rules.canonical_ ? 0 : static_cast<int32_t>(count_.least - required);
    layers_ = std::max(count_.most != CountRange::unlimited ? count_.most : count_.least, 1);
  }

  void write(Position rule) {
    close_ = rules_.closing('}');
    next_key_ = add_layers();
    add_further_members();
    for (auto property = shape_.properties.rbegin(); property != shape_.properties.rend(); ++property)
      add_property(*property);
    const Position opened = rules_.gap(builder_.delimiter(rule, '{', is_guarded()));
    if (count_.most > 0) builder_.skip(opened, next_key_[0]);
    if (may_close_ && count_.least == 0) builder_.any_of(opened, "}", Grammar::end);
  }

 private:
  bool is_guarded() const { return distinct_keys_ > 1; }

  std::vector<Position> add_layers() {
    builder_.budget().spend(layers_);
    std::vector<Position> positions(layers_);
    for (Position& position : positions) position = builder_.add();
    return positions;
  }

  // Adds a colon and a value, and returns the position after them.
  Position add_value(Position after_key, const SchemaList& schemas, bool guarded) {
    const Position colon = builder_.delimiter(after_key, ':', guarded), spaced = builder_.add();
    if (rules_.spacing_ == JsonSpacing::free) builder_.any_of(colon, " ", spaced);
    builder_.skip(colon, spaced);
    return rules_.value(spaced, schemas, rules_.canonical_);
  }

  // Leads from each layer of `keys` through the member that `spell` adds, to the next key or the closing
  // brace.
  template <typename Spell>
  void add_member(const std::vector<Position>& keys, bool is_last, Spell spell) {
    Position shared_rule = Grammar::end;
    if (layers_ > 1) {
      shared_rule = builder_.add();
      builder_.skip(spell(shared_rule), Grammar::end);
    }
    for (int32_t before = 0; before < layers_; ++before) {
      const Position after = layers_ > 1 ? builder_.add() : spell(keys[0]);
      if (layers_ > 1) builder_.call(keys[before], shared_rule, after);
      if (may_close_ && before + 1 >= count_.least) builder_.skip(after, close_);
      if (!is_last && before + 1 < count_.most)
        builder_.skip(rules_.after_comma(after), next_key_[std::min(before + 1, layers_ - 1)]);
    }
  }

  void add_further_members() {
    for (const FurtherKeys& further : further_) {
      // A canonical object has at most one further key, since several could come in any order.
      add_member(next_key_, rules_.canonical_, [&](Position from) {
        const Position after_key = builder_.add();
        builder_.call(from, further.keys ? rules_.dfa_rules_.add_rule(*further.keys) : unnamed_key_rule(),
                      after_key);
        return add_value(after_key, further.schemas, is_guarded());
      });
    }
    if (is_guarded()) builder_.demand({next_key_[0], true, distinct_keys_});
  }

  Position unnamed_key_rule() {
    std::vector<std::string_view> names;
    names.reserve(shape_.properties.size());
    for (const SchemaShape::Property& property : shape_.properties) names.push_back(property.name);
    return add_other_key_rule(builder_, names);
  }

  void add_property(const SchemaShape::Property& property) {
    const SchemaList schemas = rules_.matcher_.property_schemas(shape_, property);
    if (!property.required && std::ranges::any_of(schemas, &SchemaRef::is_nothing)) return;
    std::vector<Position> keys = add_layers();
    add_member(keys, false, [&](Position from) {
      return add_value(builder_.text(from, spell_json_string(property.name)), schemas, false);
    });
    for (int32_t layer = 0; layer < layers_ && !property.required; ++layer)
      builder_.skip(keys[layer], next_key_[layer]);
    may_close_ = may_close_ && !property.required;
    next_key_ = std::move(keys);
  }

  JsonRules& rules_;
  GrammarBuilder& builder_;
  const SchemaShape& shape_;
  std::vector<FurtherKeys> further_;
  CountRange count_;       // without the bounds that hold anyway
  int32_t distinct_keys_;  // how many further keys the minimum may call for
  int32_t layers_;
  Position close_ = Grammar::end;
  // For the property that is being added: the positions before any key that may follow it, and whether all
  // that follow are optional.
  std::vector<Position> next_key_;
  bool may_close_ = true;
};

void JsonRules::add_object(Position rule, const SchemaShape& shape) {
  ObjectWriter(*this, shape).write(rule);
}

}  // namespace infer_dist::text
