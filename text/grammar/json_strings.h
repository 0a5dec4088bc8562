#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

// Grammar rules for JSON strings, object keys and plain text.

namespace infer_dist::text {

// A rule for JSON strings whose length in code points is within `length`. They are valid UTF-8, and never
// escape a lone surrogate. A canonical string has neither \u nor \/, and so only one spelling.
Grammar::Position add_string_rule(GrammarBuilder& builder, CountRange length, bool canonical);

// A rule for any quoted key except `names`. It allows neither \u nor \/, so an excluded name cannot be
// spelled another way.
Grammar::Position add_other_key_rule(GrammarBuilder& builder, const std::vector<std::string_view>& names);

// A rule for unquoted UTF-8 text whose length in code points is within `length`, and which contains none of
// `avoided`. Those must be ASCII, and their first characters must not occur later in any of them, as with XML
// tags.
Grammar::Position add_text_rule(GrammarBuilder& builder, std::span<const std::string_view> avoided,
                                CountRange length);

}  // namespace infer_dist::text
