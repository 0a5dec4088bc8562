#pragma once

#include <optional>
#include <string_view>

namespace infer_dist {

// The first construct in a regular expression that Oniguruma and PCRE2 are not known to read alike.
std::optional<std::string_view> find_unportable_syntax(std::string_view expression);

}  // namespace infer_dist
