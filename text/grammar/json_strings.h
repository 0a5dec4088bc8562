#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace infer_dist {

// A rule for JSON strings of that many code points. They are valid UTF-8, and escape no lone surrogate.
Grammar::Position add_string_rule(GrammarBuilder& builder, CountRange length);

// A rule for keys other than `names`. Since they have neither \u nor \/, no key has two spellings.
Grammar::Position add_other_key_rule(GrammarBuilder& builder, const std::vector<std::string_view>& names);

// A rule for plain UTF-8 text of that many code points, which contains none of `avoided`. Those are ASCII,
// and the first character of one occurs only as the first character of any, as in XML tags.
Grammar::Position add_text_rule(GrammarBuilder& builder, std::span<const std::string_view> avoided,
                                CountRange length);

}  // namespace infer_dist
