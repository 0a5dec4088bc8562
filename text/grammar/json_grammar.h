#pragma once

#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist::text {

// Compiles JSON Schemas into grammar rules. Each function returns the rule's position, needs the comma to be
// in the grammar's alphabet, and throws GrammarError.

// A rule for JSON texts that satisfy a schema.
Grammar::Position add_schema_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing);

// Like add_schema_rule, but the value must also be an object.
Grammar::Position add_object_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing);

// The tags around an object's member in an XML-like format, as in Qwen3-Coder's tool calls:
//
//   BEFORE_NAME name AFTER_NAME
//   value
//   AFTER_VALUE
//
// The tags must meet add_text_rule's requirements for `avoided`.
struct MemberTags {
  std::string_view before_name;
  std::string_view after_name;
  std::string_view after_value;
};

// A rule for the members of an object that satisfies a schema, each written between tags. Strings have no
// quotes or escapes. Other values are JSON, or Python's True, False and None.
Grammar::Position add_tagged_members_rule(GrammarBuilder& builder, const JsonNode& schema,
                                          JsonSpacing spacing, const MemberTags& tags);

}  // namespace infer_dist::text
