#pragma once

#include <optional>
#include <vector>

#include "text/grammar/schema/schema_solver.h"

namespace infer_dist::text {

// Keys that a shape does not name, and whose values have the same schemas.
struct FurtherKeys {
  std::optional<TextDfa> keys;  // nullopt for all keys but the shape's `properties`
  SchemaList schemas;
};

// The further keys that we write for a shape, in disjoint groups.
std::vector<FurtherKeys> find_further_keys(const SchemaShape& shape, SchemaMatcher& matcher,
                                           SchemaSolver& solver);

}  // namespace infer_dist::text
