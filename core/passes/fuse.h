#pragma once

#include <span>
#include <string_view>

#include "core/ir/graph.h"

namespace infer_dist {

// A rewrite that replaces several nodes by one, to save launches or memory traffic. It changes results by
// rounding at most. A backend chooses which fusions to apply (Target::fusions).
struct Fusion {
  std::string_view name;
  void (*rewrite)(Graph&);
};

// merge_linears, rope_append, add_norm and gated_activation. Any subset of them gives a valid graph.
std::span<const Fusion> all_fusions();

void fuse(Graph& graph, std::span<const Fusion> fusions);

}  // namespace infer_dist
