#pragma once

#include <span>
#include <vector>

#include "core/ir/graph.h"
#include "engine/execute/step.h"

// Roofline figures for a step, from the cost rules of its graph's ops. Padding does not count.

namespace infer_dist::engine {

// Lower bounds on the memory traffic and the FLOPs of some work.
struct Cost {
  int64_t bytes = 0;
  int64_t flops = 0;  // of GEMMs and attention

  Cost& operator+=(const Cost& other);
};

// The cost of `nodes` as one kernel: their weights, the cached keys and values that they read or append, and
// the activations that enter and leave. Activations that only pass between them are free.
Cost cost_of(const Graph& graph, std::span<const NodeId> nodes, const Step& step);

// The bytes that no implementation of a step could leave unread: the weights that it uses, and the keys and
// values that it attends to.
class ReadFloor {
 public:
  explicit ReadFloor(const Graph& graph);

  int64_t bytes(const Step& step) const;

 private:
  // A set of nodes with the same op and input types, such as one GEMM of every layer. Costing each set once
  // keeps `bytes` cheap enough to call for every step.
  struct EqualNodes {
    Op op;
    std::vector<TensorType> inputs;
    std::vector<int64_t> whole_bytes;
    std::vector<bool> counts;  // for each input, whether it is part of the floor
    int64_t nodes = 0;
  };

  std::vector<EqualNodes> kinds_;
};

}  // namespace infer_dist::engine
