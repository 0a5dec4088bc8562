#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace infer_dist {

// A rule for JSON strings of that many code points. They are valid UTF-8, and escape no lone surrogate.
Grammar::Position add_string_rule(GrammarBuilder& builder, CountRange length);

// A rule for keys other than `names`. Since they have neither \u nor \/, no key has two spellings.
Grammar::Position add_other_key_rule(GrammarBuilder& builder, const std::vector<std::string_view>& names);

}  // namespace infer_dist
