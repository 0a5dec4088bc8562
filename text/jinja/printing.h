#pragma once

#include "text/jinja/arena.h"

// Converts values to text as Python does: str(), % formatting and str.format.

namespace infer_dist::text::jinja {

// Python's str().
std::string_view to_text(Arena& arena, Value value);

// These implement `format % arguments` and format.format(...). `keywords` alternates names and values. Widths
// and precisions are not supported.
Value format_percents(Arena& arena, std::string_view format, Value arguments);
Value format_braces(Arena& arena, std::string_view format, std::span<const Value> positional,
                    std::span<const Value> keywords);

}  // namespace infer_dist::text::jinja
