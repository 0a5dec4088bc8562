#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist {

// Moves single pointwise ops into the node before them: a bias into a MatMul; a batch norm's scale and shift,
// a residual and ReLU into a Convolution; a weight and a bias into a Normalize. A sum before a Normalize
// becomes its residual. Run it before `fuse_pointwise`, which would bury those ops in longer programs.
void fuse_epilogues(Graph& graph, const Evaluator& evaluate);

// Moves an activation into the MatMul before it. Then joins the remaining MatMuls that multiply one tensor by
// different weights, such as the Q, K and V projections. Run it after `recognize_activations`.
void fuse_matmuls(Graph& graph, const Evaluator& evaluate);

}  // namespace infer_dist
