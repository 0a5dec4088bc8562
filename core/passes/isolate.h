#pragma once

#include "core/ir/graph.h"

namespace infer_dist {

// Takes the collectives out of the first rank's partitioned decoder, so that its share can be timed alone.
// The rank's term stands for each sum, and tokens are sampled from its own part of the `vocabulary`, whose
// size is returned. The results are finite, but mean nothing.
int32_t isolate_first_rank(Graph& graph, int32_t vocabulary);

}  // namespace infer_dist
