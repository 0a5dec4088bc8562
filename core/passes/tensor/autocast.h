#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist {

// Runs a fused float32 graph in a 16-bit dtype. Convolutions, attention and MatMuls by weights take their
// operands in that type, and so the tensors that follow from them have it too. What depends on none of them,
// such as positions, rotary angles and masks, stays in float32, as do sums, state and the graph's inputs and
// outputs.
void autocast(Graph& graph, const Evaluator& evaluate, DType dtype);

}  // namespace infer_dist
