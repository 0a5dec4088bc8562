#include "core/passes/isolate.h"

#include <algorithm>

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
    const auto* linear = std::get_if<op::Linear>(&node.op);
    if ((linear != nullptr && linear->float32_output) || std::holds_alternative<op::SoftCap>(node.op))
      logits = node.outputs[0];
  }
  const auto own = static_cast<int32_t>(std::min<int64_t>(vocabulary, graph.value(logits).type.columns));
  graph.set_result(graph.apply("sample", op::Sample{own}, {logits, positions, slots}));
  return own;
}

}  // namespace infer_dist
