#include "core/passes/tensor/matmul_pairs.h"

#include <algorithm>
#include <set>

#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/tensor.h"
#include "core/ops/tensor/views.h"
#include "core/passes/shard.h"

namespace infer_dist {
namespace {

using MatMulRole = op::MatMul::Role;

bool multiplies_by_weights(const Graph& graph, const Node& node) {
  const auto product = node.match<op::MatMul>();
  return product && graph.value(product->in.b).foldable && !graph.value(product->in.a).foldable &&
         graph.type(product->in.b).shape.size() == 2;
}

// The MatMuls by weights from which `last` gets its input, and whose results nothing else needs.
std::vector<NodeId> private_projections(const Graph& graph, const std::vector<std::vector<NodeId>>& users,
                                        NodeId last) {
  std::vector<NodeId> found;
  std::set<NodeId> inside = {last};
  std::set<NodeId> pending = {graph.value(graph.node(last).inputs[0]).producer};
  // From the highest id down, so that all readers of a node are judged before it.
  while (!pending.empty()) {
    const NodeId id = pending.extract(std::prev(pending.end())).value();
    if (id == no_node) break;
    const Node& node = graph.node(id);
    const bool is_private = std::ranges::all_of(node.outputs, [&](ValueId output) {
      return !graph.is_output(output) && !graph.value(output).foldable &&
             std::ranges::all_of(users[output], [&](NodeId user) { return inside.contains(user); });
    });
    // A norm of whole rows needs all their columns. One of each head's part, which has more axes, does not.
    if (!is_private || (node.op.is<op::Normalize>() && graph.type(node.inputs[0]).shape.size() < 4)) continue;
    if (multiplies_by_weights(graph, node)) {
      if (node.op.as<op::MatMul>().role == MatMulRole::replicated) found.push_back(id);
      continue;
    }
    inside.insert(id);
    for (const ValueId input : node.inputs) pending.insert(graph.value(input).producer);
  }
  return found;
}

// Where K joins several heads, it is cut between them. Otherwise it is cut into multiples of 8 if it is long
// enough, which keeps rows aligned for the tuned kernels.
int64_t unit_of_cut(const Graph& graph, ValueId a, int32_t ranks) {
  const int64_t width = graph.type(a).shape.back().factor;
  if (const auto reshape = graph.match_producer<op::Reshape>(a)) {
    const int64_t inner = extents_of(graph.type(reshape->in.x)).back();
    if (inner < width && width % inner == 0) return inner;
  }
  return width >= feature_alignment * ranks ? feature_alignment : 1;
}

void set_role(Graph& graph, NodeId id, MatMulRole role, int64_t unit = 0) {
  const auto in = name_operands<op::MatMul::Inputs<ValueId>>(graph.node(id).inputs);
  graph.update_node(id, op::MatMul{.role = role, .unit = unit}, in);
}

}  // namespace

void mark_matmul_pairs(Graph& graph, int32_t ranks) {
  const std::vector<std::vector<NodeId>> users = graph.users();
  for (const NodeId id : graph.live_nodes()) {
    if (!multiplies_by_weights(graph, graph.node(id))) continue;
    const ValueId a = graph.node(id).inputs[0];
    const int64_t unit = unit_of_cut(graph, a, ranks);
    if (graph.type(a).shape.back().factor / unit < ranks) continue;
    const std::vector<NodeId> projections = private_projections(graph, users, id);
    if (projections.empty()) continue;
    set_role(graph, id, MatMulRole::row_parallel, unit);
    for (const NodeId projection : projections) set_role(graph, projection, MatMulRole::column_parallel);
  }
}

int64_t count_marked_weights(const Graph& graph) {
  std::set<ValueId> weights;
  for (const NodeId id : graph.live_nodes()) {
    const auto product = graph.node(id).match<op::MatMul>();
    if (product && product->op.role != MatMulRole::replicated) weights.insert(product->in.b);
  }
  int64_t elements = 0;
  for (const ValueId id : weights) elements += graph.type(id).elements({});
  return elements;
}

}  // namespace infer_dist
