#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist {

// Joins a Pointwise with the Pointwise nodes that only it reads, as far as one program allows, and moves
// scalar constants into the program.
void fuse_pointwise(Graph& graph, const Evaluator& evaluate);

}  // namespace infer_dist
