#include "core/passes/logit_rows.h"

#include <algorithm>
#include <map>

#include "core/ops/gather.h"
#include "core/ops/step_inputs.h"

namespace infer_dist {
namespace {

// The tail of the graph after the last attention: the live nodes that use no state, such as the KV cache, and
// that feed no node that does. Node ids must be in topological order.
std::vector<NodeId> nodes_after_state(const Graph& graph) {
  const auto is_state = [&](ValueId id) { return graph.value(graph.owner(id)).storage == Storage::state; };
  const std::vector<NodeId> live = graph.live_nodes();
  std::vector<bool> needs_all_rows(graph.node_count());
  std::vector<NodeId> tail;
  for (auto id = live.rbegin(); id != live.rend(); ++id) {
    const Node& node = graph.node(*id);
    if (!needs_all_rows[*id] && std::ranges::none_of(node.inputs, is_state)) {
      tail.push_back(*id);
      continue;
    }
    for (const ValueId input : node.inputs) {
      const NodeId producer = graph.value(input).producer;
      if (producer != no_node) needs_all_rows[producer] = true;
    }
  }
  std::ranges::reverse(tail);
  return tail;
}

}  // namespace

void keep_logit_rows(Graph& graph) {
  const std::vector<NodeId> tail = nodes_after_state(graph);

  // All SelectRows nodes are added first, so that none comes between two nodes that could be fused.
  std::map<ValueId, ValueId> narrowed;
  for (const NodeId id : tail) {
    for (const ValueId input : graph.node(id).inputs) {
      const Value& value = graph.value(input);
      if (value.type && value.type.rows() == symbol::tokens &&
          !std::ranges::binary_search(tail, value.producer))
        narrowed[input] = no_value;
    }
  }
  const StepInputs<ValueId> step = step_inputs(graph);
  for (auto& [all_rows, selected] : narrowed)
    selected = graph.apply(graph.value(all_rows).name + ".logit_rows", op::SelectRows{},
                           {all_rows, step.counts, step.rows});

  for (const NodeId id : tail) {
    Node node = graph.node(id);  // a copy, since add_node invalidates references to nodes
    for (ValueId& input : node.inputs) input = narrowed.contains(input) ? narrowed[input] : input;
    const std::vector<ValueId> outputs = graph.add_node(node.name, node.op, node.inputs);
    for (size_t index = 0; index < outputs.size(); ++index) narrowed[node.outputs[index]] = outputs[index];
  }
  std::vector<GraphOutput> outputs = graph.outputs();
  for (GraphOutput& output : outputs) output.value = narrowed.at(output.value);
  graph.set_outputs(std::move(outputs));
}

}  // namespace infer_dist
