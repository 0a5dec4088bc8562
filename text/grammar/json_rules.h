#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "text/grammar/json_numbers.h"
#include "text/grammar/regex/dfa_rules.h"
#include "text/grammar/schema/further_keys.h"

namespace infer_dist::text {

// The core of the JSON Schema compiler. It makes one grammar rule for each distinct list of schemas that some
// value must satisfy. The builder and the schema document must outlive it.
class JsonRules {
 public:
  using Position = Grammar::Position;

  JsonRules(GrammarBuilder& builder, const JsonNode& document, JsonSpacing spacing);

  SchemaMatcher& matcher() { return matcher_; }
  SchemaSolver& solver() { return solver_; }
  // Returns the rule for a value. It stays empty until `fill_rules`, so that neither $ref cycles nor long
  // chains cause recursion. A canonical rule spells equal values alike, as UniquenessTracker needs.
  Position value_rule(const SchemaList& schemas, bool canonical = false);
  // Adds the values of one solved shape to `rule`. Fixed texts, such as enum values, go to `constants`
  // instead, so that the caller can merge those of several shapes into one trie.
  void add_shape(Position rule, const SchemaShape& shape, std::vector<std::string>& constants);
  void fill_rules();

 private:
  class ObjectWriter;
  using ValueKey = std::pair<SchemaList, bool>;

  Position number_rule(const SchemaShape& shape);
  Position string_rule(const SchemaShape& shape);
  // These add optional white space, a value, or a comma with its white space, and return the position after
  // it.
  Position gap(Position from);
  Position value(Position from, const SchemaList& schemas, bool canonical);
  Position after_comma(Position from, bool guarded = false) {
    return gap(builder_.delimiter(from, ',', guarded));
  }
  // Adds optional white space and the closing bracket that ends the rule. Returns the position before them.
  Position closing(char bracket, bool guarded = false);
  void add_array(Position rule, const SchemaShape& shape);
  void add_object(Position rule, const SchemaShape& shape);

  GrammarBuilder& builder_;
  SchemaMatcher matcher_;
  SchemaSolver solver_;
  DfaRules dfa_rules_;
  JsonSpacing spacing_;
  Position space_rule_;
  bool canonical_ = false;  // whether the rule that is being filled is canonical
  std::map<ValueKey, Position> value_rules_;
  std::vector<const std::pair<const ValueKey, Position>*> unfilled_;
  std::map<NumberRange, Position> number_rules_;
  std::map<std::tuple<int32_t, int32_t, bool, std::vector<TextCondition>>, Position> string_rules_;
};

}  // namespace infer_dist::text
