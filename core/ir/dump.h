#pragma once

#include <span>
#include <string>

#include "core/ir/graph.h"

namespace infer_dist {

// "bfloat16[T, 4096]"
std::string describe(const MatrixType& type);

// The graph as text: the weights and state that `order` reads, then its nodes, one to a line.
std::string dump(const Graph& graph, std::span<const NodeId> order);

}  // namespace infer_dist
