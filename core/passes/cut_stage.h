#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

// Pipeline parallelism. Both functions take a graph as it was built, with its nodes in the order of its
// layers, and `layer_inputs`, the hidden states that enter each layer.

namespace infer_dist {

// The bytes of the weights that each layer reads. The LM head counts as part of the last layer. The embedding
// counts for no layer, since a step reads only a few of its rows.
std::vector<int64_t> weight_bytes_by_layer(const Graph& graph, std::span<const ValueId> layer_inputs);

// Cuts the graph down to `layers`, for pipeline stage number `stage`. The stage receives its hidden states
// from the stage before, and sends its output to the stage after. Throws an InputError if anything else would
// have to cross between stages, such as a shared KV cache.
void cut_stage(Graph& graph, std::span<const ValueId> layer_inputs, Range layers, int32_t stage);

}  // namespace infer_dist
