#pragma once

#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist {

// Each of these needs the comma in the grammar's alphabet, and throws GrammarError.

// A rule for JSON texts that satisfy a schema.
Grammar::Position add_schema_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing);

// The same, for objects only.
Grammar::Position add_object_rule(GrammarBuilder& builder, const JsonNode& schema, JsonSpacing spacing);

// What surrounds a member that is written as in XML. Each tag has a line of its own:
//
//   BEFORE_NAME name AFTER_NAME
//   value
//   AFTER_VALUE
//
// The tags must suit add_text_rule as texts to avoid.
struct MemberTags {
  std::string_view before_name;
  std::string_view after_name;
  std::string_view after_value;
};

// A rule for the members of an object that satisfies a schema, written between tags. A string has no quotes
// and no escapes. Other values are JSON, or Python's True, False and None.
Grammar::Position add_tagged_members_rule(GrammarBuilder& builder, const JsonNode& schema,
                                          JsonSpacing spacing, const MemberTags& tags);

}  // namespace infer_dist
