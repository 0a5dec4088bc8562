#pragma once

#include <functional>

#include "core/ir/graph.h"

namespace infer_dist {

// Computes a foldable value of a graph (Value::foldable) on the host.
using Evaluator = std::function<HostTensor(const Graph&, ValueId)>;

}  // namespace infer_dist
