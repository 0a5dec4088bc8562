#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Completes each Linear and ExpertLinear whose weight has a QuantScheme: adds the weight's scales as an
// operand, and a Quantize of x. A scheme that no kernel takes is an InputError.
//
// This pass runs after partitioning and fusion, which therefore treat quantised weights like any other. A
// shard may begin and end inside a quantisation group. The shard is then padded with zeros to whole groups,
// and so is x, so that kernels see only aligned groups.
void quantize_linears(Graph& graph);

}  // namespace infer_dist
