#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/schema/schema_document.h"
#include "text/grammar/schema/schema_shape.h"

namespace infer_dist::text {

// Reads a JSON Schema into SchemaShapes, by expanding $ref, allOf, anyOf and oneOf into a flat list of
// alternatives. What involves a negation, such as `not` and `if`, is only noted in each shape. All methods
// throw GrammarError. The document and the budget must outlive the reader.
class SchemaReader {
 public:
  SchemaReader(const JsonNode& document, GrammarBudget& budget) : document_(document), budget_(budget) {}

  // A value satisfies the schemas exactly if it matches one of the returned shapes. The result lives as long
  // as the reader.
  const std::vector<SchemaShape>& shapes(const SchemaList& schemas);
  const std::vector<SchemaShape>& shapes_of(SchemaRef schema);
  // Follows a schema that is nothing but a $ref, so that all uses of a definition compare equal.
  SchemaRef dereference(SchemaRef schema);
  // Dereferences the schemas, and drops those that repeat.
  SchemaList simplify(SchemaList schemas);
  // Narrows `shapes` to the values that also match one of `others`.
  void intersect(std::vector<SchemaShape>& shapes, const std::vector<SchemaShape>& others);

 private:
  std::vector<SchemaShape> read(SchemaRef schema);
  // Narrows `shapes` by a keyword that combines schemas for the same value. Ignores any other keyword.
  void apply(const JsonNode& keyword, SchemaRef schema, std::vector<SchemaShape>& shapes);
  std::vector<SchemaShape> read_alternatives(const JsonNode& keyword, Reading reading);
  // Whether the schemas are enums or constants that share no value, as in a labelled list of codes.
  bool list_distinct_values(const SchemaList& schemas);
  SchemaShape read_dependencies(const JsonNode& keyword, Reading reading);
  void apply_unevaluated(const JsonNode& keyword, std::vector<SchemaShape>& shapes) const;
  // A schema that is not part of the document.
  SchemaRef make_schema(const std::string& json);

  SchemaDocument document_;
  GrammarBudget& budget_;
  // A memo. An entry is nullopt while its schema is being read, which detects cycles.
  std::map<SchemaRef, std::optional<std::vector<SchemaShape>>> known_;
  std::map<SchemaList, std::vector<SchemaShape>> known_lists_;
  std::map<const JsonNode*, const JsonNode*> dereferenced_;
  std::deque<JsonNode> made_;
  int64_t depth_ = 0;
};

// Throws if there are more alternatives for one value than a grammar may have.
void check_alternatives(size_t count);

}  // namespace infer_dist::text
