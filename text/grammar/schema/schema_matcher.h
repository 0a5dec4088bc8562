#pragma once

#include "text/grammar/schema/schema_reader.h"
#include "text/grammar/schema/text_conditions.h"

namespace infer_dist::text {

// Answers questions about a document's shapes: whether one admits a given value, and whether two may share a
// value. All methods throw GrammarError. The document and the budget must outlive it.
class SchemaMatcher {
 public:
  SchemaMatcher(const JsonNode& document, GrammarBudget& budget)
      : reader_(document, budget), texts_(budget), budget_(budget) {}

  SchemaReader& reader() { return reader_; }
  TextConditions& texts() { return texts_; }
  GrammarBudget& budget() { return budget_; }

  // The schemas for the value of an object's member. `property` need not be one of the shape's.
  SchemaList property_schemas(const SchemaShape& shape, const SchemaShape::Property& property);
  SchemaList property_schemas(const SchemaShape& shape, std::string_view name);

  bool satisfies(const SchemaList& schemas, const JsonNode& value);
  bool admits(const SchemaShape& shape, const JsonNode& value);
  // Like `admits`, for a value that is known to be among the shape's `values`.
  bool admits_listed(const SchemaShape& shape, const JsonNode& value);

  // The types of which the shapes may share a value. It looks only a few levels into the values, so the
  // answer may have too many types, but never too few.
  uint32_t shared_types(const SchemaShape& left, const SchemaShape& right, int depth = 0);

 private:
  bool is_listed(const SchemaShape& shape, const JsonNode& value);
  // Ignores `values`, `choices` and `excluded`.
  bool meets_keywords(const SchemaShape& shape, const JsonNode& value);
  bool meets_array_keywords(const SchemaShape& shape, const JsonNode& array);
  bool meets_object_keywords(const SchemaShape& shape, const JsonNode& object);

  bool may_share(const SchemaList& left, const SchemaList& right, int depth);
  bool may_share_string(const SchemaShape& left, const SchemaShape& right);
  bool may_share_array(const SchemaShape& left, const SchemaShape& right, int depth);
  bool may_share_object(const SchemaShape& left, const SchemaShape& right, int depth);

  SchemaReader reader_;
  TextConditions texts_;
  GrammarBudget& budget_;
  int64_t depth_ = 0;  // of `satisfies`
};

}  // namespace infer_dist::text
