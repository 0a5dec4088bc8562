#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"

namespace infer_dist {

// Nodes that follow each other in the order, and that a backend may run in fewer kernels. Those may leave out
// the values that only the chain reads, and write the last node's outputs while they read the first's inputs.
// There are three kinds:
// - A linear layer with the norm and the Quantize that only it reads, and the op that alone reads it, as
//   far as they exist. The norm before a layer with float32 results may have other readers. If only a
//   Quantize reads the layer's activation, the chain goes on with that one's layer.
// - The norms of Q's and K's heads, and the RotaryAppend that alone reads them.
// - A Route and its GroupRoutes, with the rest of their mixture if that is a gated product, another and
//   the sum.
//
// Gives each chain's positions in `order`, in order. Views, which need no kernel, may lie within.
std::vector<Range> find_chains(const Graph& graph, std::span<const NodeId> order);

}  // namespace infer_dist
