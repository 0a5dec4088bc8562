#pragma once

#include "text/jinja/arena.h"

namespace infer_dist::jinja {

// Python's str().
std::string_view to_text(Arena& arena, Value value);

// format % arguments, and format.format(...), whose `keywords` are names and values in turn. Widths and
// precisions are refused.
Value format_percents(Arena& arena, std::string_view format, Value arguments);
Value format_braces(Arena& arena, std::string_view format, std::span<const Value> positional,
                    std::span<const Value> keywords);

}  // namespace infer_dist::jinja
