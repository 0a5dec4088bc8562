#pragma once

#include "core/ir/symbol.h"

// The symbolic dimensions of a decoder's graph. Comments on shapes use their short names, such as [T, width].

namespace infer_dist::symbol {

// These change from step to step: the numbers of tokens, of sequences, and of tokens that need logits.
constexpr Symbol tokens{0, "T"};
constexpr Symbol sequences{1, "S"};
constexpr Symbol logit_rows{2, "R"};
constexpr Symbol query_length{3, "Q"};  // bounds the tokens of any one sequence, so it is 1 in a decode step

// These are fixed at start-up: the most sequences that can run at once, and the pages of the KV cache.
constexpr Symbol slots{4, "slots"};
constexpr Symbol pages{5, "pages"};

// The length of a variable-size input. Kernels find it from the data, so no launch sets this symbol.
constexpr Symbol unknown{6, "?"};

}  // namespace infer_dist::symbol
