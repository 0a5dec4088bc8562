#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Prepares a graph of tensor ops for `partition` on this many ranks, as Megatron shards a transformer. It
// looks for a MatMul by weights whose input comes from other MatMuls by weights, through nodes that nothing
// else reads: an MLP, or attention with its projections. The first becomes row-parallel, and the others
// column-parallel; see MatMul::Role. The choice is the same on all ranks.
void mark_matmul_pairs(Graph& graph, int32_t ranks);

// The elements of the weights of the MatMuls that have a role. Partitioning removes the role from those that
// it cuts.
int64_t count_marked_weights(const Graph& graph);

}  // namespace infer_dist
