#pragma once

#include "text/grammar/grammar.h"
#include "text/grammar/json_node.h"

namespace infer_dist {

// A rule for JSON texts that satisfy a schema. It needs the comma in its alphabet. Throws GrammarError.
Grammar::Position add_schema_rule(GrammarBuilder& builder, const JsonNode& schema);

}  // namespace infer_dist
