#pragma once

#include <string>
#include <string_view>

namespace infer_dist {

// Spells one of Oniguruma's expressions for PCRE2. A construct that the two might read differently is an
// InputError that names it.
std::string to_pcre2_syntax(std::string_view expression);

}  // namespace infer_dist
