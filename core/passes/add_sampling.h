#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Ends a decoder's graph with the sections of core/ops/sample.h, which turn the first `vocabulary` columns of
// its logits into its output, `results_output`.
void add_sampling(Graph& graph, ValueId logits, int32_t vocabulary, ValueId positions, ValueId slots);

}  // namespace infer_dist
