#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema_shape.h"

namespace infer_dist::text {

// Reads a JSON Schema into SchemaShapes, by expanding $ref, allOf and anyOf into a flat list of alternatives.
// A keyword that is neither enforced nor an annotation throws a GrammarError with its path. The document and
// the budget must outlive the reader.
class SchemaReader {
 public:
  SchemaReader(const JsonNode& document, GrammarBudget& budget) : document_(document), budget_(budget) {}

  // A value satisfies all of the schemas exactly if it matches one of the returned shapes.
  std::vector<SchemaShape> shapes(const SchemaList& schemas);

 private:
  const std::vector<SchemaShape>& shapes_of(const JsonNode& schema);
  std::vector<SchemaShape> read(const JsonNode& schema);
  // Reads all keywords except $ref, allOf and anyOf.
  SchemaShape read_own_shape(const JsonNode& schema);
  void read_keyword(const JsonNode& keyword, SchemaShape& shape);
  void read_required(const JsonNode& keyword, SchemaShape& shape) const;
  uint32_t read_types(const JsonNode& keyword) const;
  int32_t read_count(const JsonNode& keyword) const;
  const JsonNode& read_reference(const JsonNode& keyword) const;
  const std::vector<JsonNode>& read_list(const JsonNode& keyword) const;

  void intersect(std::vector<SchemaShape>& shapes, const std::vector<SchemaShape>& others);
  void expect(bool holds, const JsonNode& node, std::string_view expected) const;
  std::string path(const JsonNode& node) const;

  const JsonNode& document_;
  GrammarBudget& budget_;
  // A memo. An entry is nullopt while its schema is being read, which detects cycles.
  std::map<const JsonNode*, std::optional<std::vector<SchemaShape>>> known_;
  int64_t depth_ = 0;
};

}  // namespace infer_dist::text
