#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Removes the collectives from the first rank's partitioned decoder, so that its work can be timed without
// the other ranks. Each all-reduce is replaced by its input, and tokens are sampled from the rank's shard of
// the vocabulary. Returns the size of that shard. The results are finite, but meaningless.
int32_t isolate_first_rank(Graph& graph, int32_t vocabulary);

}  // namespace infer_dist
