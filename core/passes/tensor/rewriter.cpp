#include "core/passes/tensor/rewriter.h"

#include <algorithm>

#include "core/ops/tensor/views.h"

namespace infer_dist {

Rewriter::Rewriter(const Graph& old, const Evaluator& evaluate)
    : old_(old), evaluate_(evaluate), mapped_(old.value_count()), readers_(old.users()) {
  for (std::vector<NodeId>& nodes : readers_) nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
}

Graph Rewriter::run(const Rule& rule, const Options& options) {
  for (const ValueId id : old_.inputs()) mapped_[id] = graph_.add_input(old_.value(id).name, old_.type(id));
  // A node's inputs have lower ids than it has, so the order of the ids is topological.
  std::vector<NodeId> order = old_.live_nodes();
  const auto is_foldable = [&](NodeId id) { return old_.value(old_.node(id).outputs[0]).foldable; };
  std::ranges::stable_partition(order, is_foldable);
  for (const NodeId id : order) {
    const Node& node = old_.node(id);
    if (mapped_[node.outputs[0]] != no_value) continue;
    graph_.set_scope(node.name);
    const Tensor replacement = options.visits_foldable || !is_foldable(id) ? rule(*this, node) : Tensor();
    has_changed_ = has_changed_ || replacement;
    remap(node.outputs[0], replacement ? replacement : copy_unchanged(node));
  }

  std::vector<GraphOutput> outputs = old_.outputs();
  for (GraphOutput& output : outputs) {
    graph_.set_scope(output.name);
    const Tensor value = (*this)[output.value].cast(old_.type(output.value).dtype);
    output.value = (options.finish ? options.finish(value) : value).id();
  }
  graph_.set_outputs(std::move(outputs));
  for (const ValueId id : old_.kept()) graph_.keep(mapped_[id]);
  return std::move(graph_);
}

Tensor Rewriter::operator[](ValueId id) {
  const Value& value = old_.value(id);
  if (mapped_[id] == no_value && value.storage == Storage::constant)
    mapped_[id] = graph_.add_constant(value.name, value.constant);
  if (mapped_[id] == no_value && value.storage == Storage::resident)
    mapped_[id] = graph_.add_resident(value.name, value.type, value.address);
  return {graph_, mapped_[id]};
}

std::vector<Tensor> Rewriter::inputs_of(const Node& node) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back((*this)[id]);
  return inputs;
}

Tensor Rewriter::copy(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<ValueId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Tensor::id);
  const std::vector<ValueId> outputs = graph_.add_node(node.name, node.op, std::move(ids));
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (node.outputs[position] != no_value) mapped_[node.outputs[position]] = outputs[position];
  }
  return {graph_, outputs[0]};
}

// Views go through Tensor, which merges them with those that a rule has put before them.
Tensor Rewriter::copy_unchanged(const Node& node) {
  if (node.op.is<op::Reshape>()) return (*this)[node.inputs[0]].reshape(node.op.as<op::Reshape>().shape);
  if (node.op.is<op::Transpose>())
    return (*this)[node.inputs[0]].transpose(node.op.as<op::Transpose>().order);
  return copy(node, inputs_of(node));
}

std::optional<std::array<ValueId, 3>> Rewriter::operands(ValueId id, Opcode code) const {
  const NodeId producer = old_.value(id).producer;
  if (producer == no_node) return std::nullopt;
  const Node& node = old_.node(producer);
  if (!node.op.is<op::Pointwise>() || !node.op.as<op::Pointwise>().is_single(code)) return std::nullopt;
  return std::array{node.inputs[0], node.inputs[1], node.inputs[2]};
}

ValueId Rewriter::unexpanded(ValueId id) const {
  const auto expand = old_.match_producer<op::Expand>(id);
  return expand ? expand->in.x : id;
}

std::optional<Scalar> Rewriter::scalar(ValueId id) const {
  id = unexpanded(id);
  if (!old_.value(id).foldable || old_.type(id).elements({}) != 1) return std::nullopt;
  return evaluate_(old_, id).at(0);
}

std::optional<float> Rewriter::float_scalar(ValueId id) const {
  const std::optional<Scalar> value = is_float(old_.type(id).dtype) ? scalar(id) : std::nullopt;
  return value ? std::optional(value->real()) : std::nullopt;
}

bool rewrite(Graph& graph, const Evaluator& evaluate, const Rewriter::Rule& rule,
             const Rewriter::Options& options) {
  Rewriter rewriter(graph, evaluate);
  graph = rewriter.run(rule, options);
  return rewriter.has_changed();
}

void rewrite_fully(Graph& graph, const Evaluator& evaluate, const Rewriter::Rule& rule) {
  while (rewrite(graph, evaluate, rule)) {
  }
}

}  // namespace infer_dist
