#pragma once

#include "text/grammar/regex/regex_tree.h"
#include "text/grammar/regex/text_dfa.h"

namespace infer_dist::text {

// Which part of a text a regular expression must match.
enum class RegexMatch { whole, prefix, anywhere };

// Returns the texts that match. A DFA can be exponentially larger than its expression, so all work is charged
// to the budget, which throws GrammarError.
TextDfa compile_regex(const RegexNode& regex, RegexMatch match, Reading reading, GrammarBudget& budget);

}  // namespace infer_dist::text
