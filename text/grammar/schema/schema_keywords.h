#pragma once

#include "text/grammar/schema/schema_document.h"
#include "text/grammar/schema/schema_shape.h"

// The keywords of JSON Schema that constrain a value directly, without combining other schemas for it.

namespace infer_dist::text {

// Whether a member of a schema constrains anything in that reading. Annotations and unknown keywords never
// do. A keyword of another draft than the schema's does only in the strict reading, since validators ignore
// it.
bool is_asserting(const JsonNode& keyword, Reading reading, int draft);

// Reads a schema's keywords, except those that SchemaReader combines, such as $ref and anyOf. Throws
// GrammarError for one that is malformed or cannot be enforced.
SchemaShape read_own_keywords(const JsonNode& schema, Reading reading, const SchemaDocument& document,
                              GrammarBudget& budget);

}  // namespace infer_dist::text
