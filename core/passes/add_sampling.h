#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Appends logits processing and sampling (core/ops/sample.h) to a decoder's graph, and makes their results
// its only output, `results_output`. Columns of `logits` past `vocabulary` are padding.
void add_sampling(Graph& graph, ValueId logits, int32_t vocabulary, ValueId positions, ValueId slots);

}  // namespace infer_dist
