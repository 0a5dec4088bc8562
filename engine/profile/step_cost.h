#pragma once

#include <span>

#include "core/ir/graph.h"
#include "engine/execute/step.h"

namespace infer_dist {

// The least that some work must move through memory and compute. Padding does not count.
struct Cost {
  int64_t bytes = 0;
  int64_t flops = 0;  // of matrix products and attention

  Cost& operator+=(const Cost& other);
};

// Of neighbours in the graph's order that run as one kernel: the weights, the cached keys and values that
// they attend to or append, and the activations that enter and leave. Those between them are free.
Cost cost_of(const Graph& graph, std::span<const NodeId> nodes, const Step& step);

// Of a product with experts: 2 if it has a gate, else 1.
int64_t expert_matrices(const Node& node);

// The bytes that no implementation of a step could leave unread: its weights, of an embedding only the rows
// that are looked up, and the keys and values that it attends to. Of experts it counts those that even routes
// would reach.
class ReadFloor {
 public:
  explicit ReadFloor(const Graph& graph);

  int64_t bytes(const Step& step) const;

 private:
  struct Window {
    int32_t keys = 0;  // as AttentionShape::window
    int64_t bytes_of_token = 0;
  };

  struct Mixture {
    Dim routes;
    int32_t experts = 0;
    int64_t bytes = 0;
  };

  int64_t weights_ = 0;
  int64_t embedding_row_ = 0;
  std::vector<Mixture> mixtures_;
  std::vector<Window> windows_;
};

}  // namespace infer_dist
