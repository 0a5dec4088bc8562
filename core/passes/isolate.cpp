#include "core/passes/isolate.h"

#include <algorithm>

#include "core/ir/add_sampling.h"

namespace infer_dist {

int32_t isolate_first_rank(Graph& graph, int32_t vocabulary) {
  ValueId slots = no_id;
  ValueId positions = no_id;
  ValueId logits = no_id;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    if (std::holds_alternative<op::AllReduce>(node.op)) graph.replace_uses(node.outputs[0], node.inputs[0]);
    if (std::holds_alternative<op::BeginStep>(node.op)) {
      slots = node.inputs[0];
      positions = node.outputs[1];
    }
    if (std::holds_alternative<op::ProcessLogits>(node.op)) logits = node.inputs[0];
  }
  const auto own = static_cast<int32_t>(std::min<int64_t>(vocabulary, graph.value(logits).type.columns));
  add_sampling(graph, logits, own, positions, slots);
  return own;
}

}  // namespace infer_dist
