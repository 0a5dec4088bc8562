#include "core/passes/tensor/fold_constants.h"

#include <map>
#include <set>

#include "core/ops/tensor/matmul.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {

void fold_constants(Graph& graph, const Evaluator& evaluate, const ConstantPlacer& place) {
  const auto resident = [&](const Tensor& constant) {
    Graph& folded = constant.graph();
    void* address = place(folded, constant.id());
    return Tensor(folded, folded.add_resident(folded.value(constant.id()).name, constant.type(), address));
  };
  rewrite(graph, evaluate, [&](Rewriter& r, const Node& node) {
    std::vector<Tensor> inputs = r.inputs_of(node);
    if (auto product = node.match<op::MatMul>();
        product && inputs[1].is_foldable() && inputs[1].axes() == 2) {
      product->op.has_weights = !inputs[2] || inputs[2].is_foldable();
      inputs[1] = resident(inputs[1].transpose({1, 0})).transpose({1, 0});
      for (Tensor& input : inputs) {
        if (input && input.is_foldable()) input = resident(input);
      }
      return apply_op(product->op, inputs);
    }
    for (Tensor& input : inputs) {
      if (input && input.is_foldable()) input = resident(input.unexpanded()).expand(input.shape());
    }
    return r.copy(node, inputs);
  });
}

std::vector<ValueId> ancestors_of(const Graph& graph, ValueId id) {
  std::set<ValueId> seen = {id};
  for (std::vector pending = {id}; !pending.empty();) {
    const NodeId producer = graph.value(pending.back()).producer;
    pending.pop_back();
    if (producer == no_node) continue;
    for (const ValueId input : graph.node(producer).inputs) {
      if (input != no_value && seen.insert(input).second) pending.push_back(input);
    }
  }
  return {seen.begin(), seen.end()};
}

Graph extract_constant(const Graph& graph, ValueId id) {
  Graph part;
  std::map<ValueId, ValueId> copies;
  for (const ValueId ancestor : ancestors_of(graph, id)) {
    const Value& value = graph.value(ancestor);
    if (value.producer == no_node) {
      copies[ancestor] = part.add_resident(value.name, value.type, value.constant.data.get());
    } else if (!copies.contains(ancestor)) {
      const Node& node = graph.node(value.producer);
      std::vector<ValueId> inputs = node.inputs;
      for (ValueId& input : inputs) input = input != no_value ? copies.at(input) : no_value;
      const std::vector<ValueId> outputs = part.add_node(node.name, node.op, std::move(inputs));
      for (size_t at = 0; at < outputs.size(); ++at) copies[node.outputs[at]] = outputs[at];
    }
  }
  part.set_outputs({{graph.value(id).name, copies.at(id)}});
  return part;
}

}  // namespace infer_dist
