#pragma once

#include <span>
#include <string>

#include "core/ir/graph.h"

namespace infer_dist {

// The graph as text: the inputs, weights and state that `order` reads, then its nodes section by section, one
// to a line, and then its outputs. An absent operand is "-".
std::string dump(const Graph& graph, std::span<const NodeId> order);

}  // namespace infer_dist
