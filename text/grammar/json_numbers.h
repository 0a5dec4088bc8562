#pragma once

#include <optional>

#include "text/grammar/schema_shape.h"

namespace infer_dist {

// A rule for JSON numbers that are within the bounds, also once they are rounded to a double. The part before
// the point fits 64 bits, and at most 18 digits follow it. Only a number without bounds may have an exponent.
Grammar::Position add_number_rule(GrammarBuilder& builder, bool integer,
                                  const std::optional<NumberBound>& lowest,
                                  const std::optional<NumberBound>& highest);

}  // namespace infer_dist
