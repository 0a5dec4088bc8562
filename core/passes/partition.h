#pragma once

#include "core/ir/graph.h"
#include "core/passes/shard.h"

namespace infer_dist {

// How a linear layer reads an x whose columns are sharded.
enum class Joining {
  sums,     // each rank multiplies its columns, and an all-reduce adds the products
  gathers,  // each gathers x and computes some of the outputs whole, so every sum is the one of a single rank
};

// One rank's part of an unsharded, unfused graph. Sharding starts at the weights that name a row axis and
// follows the data; collectives are put where an op needs a whole value, and vanish in a group of one.
// The new graph's weights are the slices to load. All ranks get the same nodes under the same ids.
Graph partition(const Graph& whole, const TensorParallel& parallel, Joining joining = Joining::sums);

}  // namespace infer_dist
