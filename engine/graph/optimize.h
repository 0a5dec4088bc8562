#pragma once

#include <optional>

#include "core/ir/evaluator.h"
#include "core/passes/shard.h"

namespace infer_dist::engine {

struct GraphSettings {
  std::optional<DType> dtype;  // a 16-bit type makes float32 parts of the graph run in it; see `autocast`
  bool has_tensor_cores = false;
  TensorParallel shards;  // the ranks to partition the graph over
};

// Runs the passes that turn an imported graph into one rank's fused graph. Returns how many elements of
// weights were cut over the ranks.
int64_t optimize_graph(Graph& graph, const GraphSettings& settings, const Evaluator& evaluate);

}  // namespace infer_dist::engine
