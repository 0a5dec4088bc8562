#pragma once

#include <string>
#include <string_view>

// Fuzzy matching of field names, for errors such as "unknown field max_token: did you mean max_tokens?".

namespace infer_dist::frontend {

// Converts a name to lower case and drops separators, so that max_tokens, maxTokens and Max-Tokens are equal.
std::string fold_name(std::string_view name);

// Whether `given` looks like a typo for `known`. Both must be folded. Longer names tolerate more edits. A
// name of up to four letters only matches its plural or two swapped letters, since "step" is no typo for
// "stop".
bool is_misspelling(std::string_view given, std::string_view known);

}  // namespace infer_dist::frontend
