#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "text/grammar/schema.h"

namespace infer_dist::text {

// The core of the JSON Schema compiler. It makes one grammar rule for each distinct list of schemas that some
// value must satisfy. The builder and the schema document must outlive it.
class JsonRules {
 public:
  using Position = Grammar::Position;

  JsonRules(GrammarBuilder& builder, const JsonNode& document, JsonSpacing spacing);

  std::vector<SchemaShape> shapes(const SchemaList& schemas) { return reader_.shapes(schemas); }
  // Returns the rule for a value. It stays empty until `fill_rules`, so that neither $ref cycles nor long
  // chains cause recursion.
  Position value_rule(const SchemaList& schemas);
  // Adds the values of one shape to `rule`. Fixed texts, such as enum values, go to `constants` instead, so
  // that the caller can merge those of several shapes into one trie.
  void add_shape(Position rule, const SchemaShape& shape, std::vector<std::string>& constants);
  void fill_rules();

 private:
  Position number_rule(const SchemaShape& shape);
  Position string_rule(CountRange length);
  // These add optional white space, a value, or a comma with its white space, and return the position after
  // it.
  Position gap(Position from);
  Position value(Position from, const SchemaList& schemas);
  Position after_comma(Position from) { return gap(builder_.text(from, ",")); }
  // Adds optional white space and the closing bracket that ends the rule. Returns the position before them.
  Position closing(std::string_view bracket);
  void add_array(Position rule, const SchemaShape& shape);
  void add_object(Position rule, const SchemaShape& shape);
  Position other_key(Position from, const SchemaShape& shape);

  GrammarBuilder& builder_;
  SchemaReader reader_;
  JsonSpacing spacing_;
  Position space_rule_;
  std::map<SchemaList, Position> value_rules_;
  std::vector<const std::pair<const SchemaList, Position>*> unfilled_;
  std::map<std::tuple<bool, std::optional<NumberBound>, std::optional<NumberBound>>, Position> number_rules_;
  std::map<std::pair<int32_t, int32_t>, Position> string_rules_;
};

}  // namespace infer_dist::text
