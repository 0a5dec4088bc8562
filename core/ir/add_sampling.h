#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Ends a graph with the nodes that turn the first `vocabulary` columns of its logits into results.
void add_sampling(Graph& graph, ValueId logits, int32_t vocabulary, ValueId positions, ValueId slots);

}  // namespace infer_dist
