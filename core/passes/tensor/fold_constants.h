#pragma once

#include <functional>

#include "core/ir/evaluator.h"

namespace infer_dist {

// Evaluates a foldable value, and returns the device address of its elements.
using ConstantPlacer = std::function<void*(const Graph&, ValueId)>;

// Replaces each foldable value that another node reads with a resident constant. A MatMul's weights are
// stored with K as their inner axis, which the tuned kernels need.
void fold_constants(Graph& graph, const Evaluator& evaluate, const ConstantPlacer& place);

// The nodes that compute a foldable value, as a graph with that one output. Its constants are resident: they
// point into the host memory of `graph`'s.
Graph extract_constant(const Graph& graph, ValueId id);

// The values that `id` is computed from, and `id` itself, in ascending order.
std::vector<ValueId> ancestors_of(const Graph& graph, ValueId id);

}  // namespace infer_dist
