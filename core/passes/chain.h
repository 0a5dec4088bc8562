#pragma once

#include <span>
#include <vector>

#include "core/graph/graph.h"

namespace infer_dist {

// A linear layer, with the norm that only it reads and the op that alone reads it, as far as they exist and
// follow each other in the order. A backend may run a chain as one kernel, which does not write the values in
// between and may write the last node's outputs while it still reads the first's inputs.
//
// Gives each chain's positions in `order`, in order. Views, which need no kernel, may lie within.
std::vector<Range> find_chains(const Graph& graph, std::span<const NodeId> order);

}  // namespace infer_dist
