#pragma once

#include <string>
#include <string_view>

// Translates the regular expressions of tokenizer.json, which are written for Oniguruma, to PCRE2.

namespace infer_dist::text {

// Throws an InputError that names any construct that the two engines might read differently.
std::string to_pcre2_syntax(std::string_view expression);

}  // namespace infer_dist::text
