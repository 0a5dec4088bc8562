#pragma once

#include <functional>
#include <vector>

#include "text/grammar/schema/schema_matcher.h"

namespace infer_dist::text {

// An exclusion can split a shape into exponentially many cases. Only this many are kept, which narrows what
// is written and never makes it invalid.
constexpr size_t max_exclusion_cases = 32;

// Returns shapes for values that match `shape` and do not match `avoided`: one for each way to break one of
// the latter's keywords. Ways that no shape can express are left out. `is_satisfiable` serves to drop ways
// that lead nowhere, and may answer true when in doubt.
std::vector<SchemaShape> subtract_shape(const SchemaShape& shape, const SchemaShape& avoided,
                                        SchemaMatcher& matcher,
                                        const std::function<bool(const SchemaList&)>& is_satisfiable);

}  // namespace infer_dist::text
