#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "text/grammar/schema/schema_shape.h"

// The grammar of JSON numbers within a schema's minimum, maximum and multipleOf.

namespace infer_dist::text {

struct NumberRange {
  bool integer = false;
  std::optional<NumberBound> lowest, highest;
  std::vector<Divisor> divisors;
  bool canonical = false;  // different decimals must be different doubles

  auto operator<=>(const NumberRange&) const = default;
};

// Returns a rule for numbers in the range, even after rounding to a double. The integer part fits in 64 bits,
// and at most 18 digits follow the point. Only a non-integer without other constraints may have an exponent.
// A canonical number, or one with divisors, has at most 15 digits, which a double keeps.
Grammar::Position add_number_rule(GrammarBuilder& builder, const NumberRange& range);

}  // namespace infer_dist::text
