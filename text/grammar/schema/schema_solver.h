#pragma once

#include <map>
#include <vector>

#include "text/grammar/schema/schema_matcher.h"

namespace infer_dist::text {

// Turns schemas into shapes that can be written down directly. These have no `choices`, `excluded` or
// `contained`, and each of their `values` meets their other constraints. Every value of such a shape
// satisfies the schemas, but not every value that satisfies them has a shape. The matcher must outlive it.
class SchemaSolver {
 public:
  explicit SchemaSolver(SchemaMatcher& matcher) : matcher_(matcher) {}

  std::vector<SchemaShape> solve(const SchemaList& schemas);
  // Like `solve`, but no list or object matches two shapes that would order its keys differently.
  std::vector<SchemaShape> solve_unambiguously(const SchemaList& schemas);

 private:
  // These replace a shape with its cases, for its first choice or for all its exclusions.
  std::vector<SchemaShape> expand_choice(SchemaShape shape);
  std::vector<SchemaShape> expand_exclusions(SchemaShape shape);
  void subtract(std::vector<SchemaShape>& shapes, const SchemaShape& avoided);
  void finish(SchemaShape& shape);
  // True when in doubt.
  bool is_satisfiable(const SchemaList& schemas);
  bool order_keys_alike(const SchemaShape& left, const SchemaShape& right);

  SchemaMatcher& matcher_;
  std::map<SchemaList, bool> satisfiable_;
  int depth_ = 0;  // of `is_satisfiable`
};

// Whether some object that is written for the schema may have this member. Throws GrammarError.
bool may_have_member(const JsonNode& schema, std::string_view name, const JsonNode& value);

}  // namespace infer_dist::text
