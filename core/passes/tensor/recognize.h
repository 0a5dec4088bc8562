#pragma once

#include "core/ir/evaluator.h"

// Exporters spell out norms, attention and activations as many small ops. These passes find them again.

namespace infer_dist {

// Finds softmax, and RMSNorm and LayerNorm over the last axis, without their weights, which `fuse_epilogues`
// adds. It also drops the casts to float32 and back around a norm or a softmax, whose kernels compute in
// float32 anyway.
void recognize_norms(Graph& graph, const Evaluator& evaluate);

// Finds softmax(scale * q k^T + masks) v, also with keys and values that are repeated for grouped-query
// attention.
void recognize_attention(Graph& graph, const Evaluator& evaluate);

// Finds GELU, in both forms, and SiLU among the Pointwise programs that `fuse_pointwise` has made.
void recognize_activations(Graph& graph, const Evaluator& evaluate);

}  // namespace infer_dist
