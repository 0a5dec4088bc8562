#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

// Pipeline parallelism. Both functions take a graph as it was built, with its nodes in the order of its
// layers, and `layer_inputs`, the hidden states that enter each layer.

namespace infer_dist {

// The bytes of the weights that each layer reads. The last layer's include the LM head's. The embedding
// counts for no layer, since a step reads only a few of its rows.
std::vector<int64_t> weight_bytes_by_layer(const Graph& graph, std::span<const ValueId> layer_inputs);

// Leaves only `layers` live, as the rank `stage` of the pipeline's group runs them: it receives their input
// from the stage before, and sends their output to the stage after. A cut that anything but the hidden states
// would have to cross, such as a shared KV cache, is an InputError.
void cut_stage(Graph& graph, std::span<const ValueId> layer_inputs, Range layers, int32_t stage);

}  // namespace infer_dist
