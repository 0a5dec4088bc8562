#include "core/passes/fuse.h"

#include <algorithm>
#include <array>

namespace infer_dist {
namespace {

// A copy of the node that makes `value`, if its op is a `Kind`: rewrites add nodes, which moves them.
template <typename Kind>
std::optional<Node> made_by(const Graph& graph, ValueId value) {
  const NodeId producer = graph.value(value).producer;
  if (producer == no_id || !std::holds_alternative<Kind>(graph.node(producer).op)) return std::nullopt;
  return graph.node(producer);
}

template <typename Kind, typename Rewrite>
void for_each_live(Graph& graph, const Rewrite& rewrite) {
  for (const NodeId id : graph.live_nodes()) {
    if (std::holds_alternative<Kind>(graph.node(id).op)) rewrite(Node(graph.node(id)));
  }
}

// Joins input `index` of the linears: matrices one below the other, biases side by side.
ValueId stack_weights(Graph& graph, const std::vector<Node>& linears, size_t index) {
  const bool matrix = index == 1;
  WeightSpec stack = graph.value(linears[0].inputs[index]).weight;
  std::string name = graph.value(linears[0].inputs[index]).name;
  for (const Node& linear : std::span(linears).subspan(1)) {
    const Value& part = graph.value(linear.inputs[index]);
    int64_t& length = matrix ? stack.rows : stack.columns;
    for (WeightPiece piece : part.weight.pieces) {
      (matrix ? piece.to_row : piece.to_column) += length;
      stack.pieces.push_back(std::move(piece));
    }
    length += matrix ? part.weight.rows : part.weight.columns;
    name += "+" + part.name;
  }
  return graph.add_weight(name, std::move(stack));
}

// Linears that read the same x, such as Q, K and V, become one, and views of its columns.
void merge_linears(Graph& graph) {
  const auto users = graph.users();
  // A shared weight would be stored twice, and a collective needs a dense input.
  const auto may_merge = [&](const Node& node) {
    return std::holds_alternative<op::Linear>(node.op) && !std::get<op::Linear>(node.op).float32_output &&
           users[node.inputs[1]].size() == 1 && std::ranges::none_of(users[node.outputs[0]], [&](NodeId id) {
             return is_collective(graph.node(id).op);
           });
  };
  for (const std::vector<NodeId>& readers : users) {
    std::vector<Node> linears;
    for (const NodeId id : readers) {
      const Node& node = graph.node(id);
      if (!may_merge(node)) continue;
      if (linears.empty() ||
          (node.inputs[0] == linears[0].inputs[0] && node.inputs.size() == linears[0].inputs.size() &&
           graph.value(node.inputs[1]).type.dtype == graph.value(linears[0].inputs[1]).type.dtype)) {
        linears.push_back(node);
      }
    }
    if (linears.size() < 2) continue;

    std::vector<ValueId> inputs = {linears[0].inputs[0]};
    for (size_t i = 1; i < linears[0].inputs.size(); ++i) inputs.push_back(stack_weights(graph, linears, i));
    const ValueId merged = graph.apply(linears[0].name + ".merged", op::Linear{}, inputs);
    Range columns;
    for (const Node& linear : linears) {
      columns = {columns.end, columns.end + graph.value(linear.outputs[0]).type.columns};
      graph.replace_uses(linear.outputs[0], graph.apply(linear.name, op::Columns{columns}, {merged}));
    }
  }
}

void fuse_rotary_append(Graph& graph) {
  for_each_live<op::Attention>(graph, [&](const Node& attention) {
    const auto q = made_by<op::Rotary>(graph, attention.inputs[0]);
    const auto append = made_by<op::AppendKv>(graph, attention.inputs[1]);
    const auto k = append ? made_by<op::Rotary>(graph, append->inputs[0]) : std::nullopt;
    if (!q || !k || q->inputs[1] != k->inputs[1] || q->inputs[2] != k->inputs[2]) return;
    std::vector<ValueId> inputs = q->inputs;
    inputs.push_back(k->inputs[0]);
    inputs.insert(inputs.end(), append->inputs.begin() + 1, append->inputs.end());
    const auto fused =
        graph.add_node(append->name, op::RotaryAppend{std::get<op::AppendKv>(append->op)}, inputs);
    graph.replace_uses(q->outputs[0], fused[0]);
    graph.replace_uses(append->outputs[0], fused[1]);
    graph.replace_uses(append->outputs[1], fused[2]);
  });
}

void fuse_add_norm(Graph& graph) {
  for_each_live<op::Norm>(graph, [&](const Node& norm) {
    const auto add = made_by<op::Add>(graph, norm.inputs[0]);
    if (!add) return;
    std::vector<ValueId> inputs = add->inputs;
    inputs.insert(inputs.end(), norm.inputs.begin() + 1, norm.inputs.end());
    const auto fused = graph.add_node(norm.name, op::AddNorm{std::get<op::Norm>(norm.op)}, inputs);
    graph.replace_uses(add->outputs[0], fused[0]);
    graph.replace_uses(norm.outputs[0], fused[1]);
  });
}

void fuse_gated_activation(Graph& graph) {
  for_each_live<op::Multiply>(graph, [&](const Node& product) {
    const auto gate = made_by<op::Activation>(graph, product.inputs[0]);
    if (!gate) return;
    graph.replace_uses(product.outputs[0],
                       graph.apply(product.name, op::GatedActivation{std::get<op::Activation>(gate->op)},
                                   {gate->inputs[0], product.inputs[1]}));
  });
}

constexpr std::array<Fusion, 4> fusion_table = {{
    {"merge_linears", merge_linears},
    {"rotary_append", fuse_rotary_append},
    {"add_norm", fuse_add_norm},
    {"gated_activation", fuse_gated_activation},
}};

}  // namespace

std::span<const Fusion> all_fusions() { return fusion_table; }

void fuse(Graph& graph, std::span<const Fusion> fusions) {
  for (const Fusion& fusion : fusions) fusion.rewrite(graph);
}

}  // namespace infer_dist
