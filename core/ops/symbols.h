#pragma once

#include "core/ir/symbol.h"

// The symbols of a decoder's graph.

namespace infer_dist::symbol {

// These change from step to step.
constexpr Symbol tokens{0, "T"};
constexpr Symbol sequences{1, "S"};
constexpr Symbol logit_rows{2, "R"};
constexpr Symbol query_length{3, "Q"};  // bounds the tokens of any one sequence, so it is 1 in a decode step

// These are fixed at the start, once it is known how much memory there is.
constexpr Symbol slots{4, "slots"};
constexpr Symbol pages{5, "pages"};

// The length of an input that only its own contents, or another input's, tell. No launch sets it.
constexpr Symbol unknown{6, "?"};

}  // namespace infer_dist::symbol
