#pragma once

#include <string_view>

#include "text/grammar/regex/regex_tree.h"

namespace infer_dist::text {

// Parses the syntax that JavaScript, Python and Rust share, and those extensions of each that the others do
// not read as something else. Throws a GrammarError that names the offending construct and its place.
RegexNode parse_regex(std::string_view pattern, GrammarBudget& budget);

}  // namespace infer_dist::text
