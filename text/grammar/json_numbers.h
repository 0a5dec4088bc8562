#pragma once

#include <optional>

#include "text/grammar/schema_shape.h"

// The grammar of JSON numbers within a schema's minimum and maximum.

namespace infer_dist::text {

// Returns a rule for numbers within the bounds, even after rounding to a double. The integer part fits in 64
// bits, and at most 18 digits follow the point. Only a non-integer without bounds may have an exponent.
Grammar::Position add_number_rule(GrammarBuilder& builder, bool integer,
                                  const std::optional<NumberBound>& lowest,
                                  const std::optional<NumberBound>& highest);

}  // namespace infer_dist::text
