#pragma once

#include "core/graph/graph.h"
#include "core/passes/shard.h"

namespace infer_dist {

// One rank's part of an unsharded, unfused graph. Sharding starts at the weights that name a row axis and
// follows the data; collectives are put where an op needs a whole value, and vanish in a group of one.
// The new graph's weights are the slices to load. All ranks get the same nodes under the same ids.
Graph partition(const Graph& whole, const TensorParallel& parallel);

}  // namespace infer_dist
