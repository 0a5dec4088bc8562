#pragma once

#include <string>
#include <string_view>

namespace infer_dist {

// In lower case and without separators, so that max_tokens, maxTokens and Max-Tokens are equal.
std::string fold_name(std::string_view name);

// Whether `given` looks like a slip for `known`; both are folded. A longer name tolerates more slips. A name
// of up to four letters tolerates only a plural or two swapped letters, since "step" is no slip for "stop".
bool is_misspelling(std::string_view given, std::string_view known);

}  // namespace infer_dist
