#include "core/passes/fuse.h"

#include <algorithm>
#include <array>

#include "core/ops/attention.h"
#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/rope.h"
#include "core/ops/view.h"

namespace infer_dist {
namespace {

// Calls rewrite(node) for each live node whose op is a `Kind`. The nodes that `rewrite` adds go into the same
// section of the graph as the node that they replace, so that they are launched in the same steps.
template <typename Kind, typename Rewrite>
void rewrite_each(Graph& graph, const Rewrite& rewrite) {
  for (const NodeId id : graph.live_nodes()) {
    if (const auto node = graph.node(id).match<Kind>()) {
      graph.enter_section_of(id);
      rewrite(*node);
    }
  }
}

enum class Stacking { rows, columns };

// Adds a weight that concatenates `parts`, in order. Only its WeightSpec is built: the loader does the
// copying.
ValueId stack_weights(Graph& graph, const std::vector<ValueId>& parts, Stacking stacking) {
  const bool by_rows = stacking == Stacking::rows;
  WeightSpec stack = graph.value(parts[0]).weight;
  std::string name = graph.value(parts[0]).name;
  for (const ValueId id : std::span(parts).subspan(1)) {
    const Value& part = graph.value(id);
    int64_t& length = by_rows ? stack.rows : stack.columns;
    for (WeightPiece piece : part.weight.pieces) {
      (by_rows ? piece.to_row : piece.to_column) += length;
      stack.pieces.push_back(std::move(piece));
    }
    length += by_rows ? part.weight.rows : part.weight.columns;
    name += "+" + part.name;
  }
  return graph.add_weight(name, std::move(stack));
}

using LinearNode = NodeOf<op::Linear>;

void merge(Graph& graph, const std::vector<LinearNode>& linears) {
  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  for (const LinearNode& linear : linears) {
    weights.push_back(linear.in.weight);
    biases.push_back(linear.in.bias);
  }
  const ValueId merged = graph.apply(
      linears[0].name + ".merged", op::Linear{},
      {.x = linears[0].in.x,
       .weight = stack_weights(graph, weights, Stacking::rows),
       .bias = biases[0] != no_value ? stack_weights(graph, biases, Stacking::columns) : no_value});
  Range columns;
  for (const LinearNode& linear : linears) {
    columns = {columns.end, columns.end + graph.type(linear.out.y).columns()};
    graph.replace_uses(linear.out.y, graph.apply(linear.name, op::Slice::columns(columns), {merged}));
  }
}

// Linear layers that read the same x, such as Q, K and V, become one GEMM and views of its columns.
void merge_linears(Graph& graph) {
  const auto users = graph.users();
  // Three kinds of layer are left alone: one with its own output dtype (an LM head or a router), one whose
  // weight has another reader and would be stored twice, and one that feeds a collective, which cannot read a
  // strided view.
  const auto may_merge = [&](const LinearNode& linear) {
    return !linear.op.output_dtype && users[linear.in.weight].size() == 1 &&
           std::ranges::none_of(users[linear.out.y],
                                [&](NodeId id) { return graph.node(id).op.is_collective(); });
  };
  const auto are_alike = [&](const LinearNode& one, const LinearNode& other) {
    const WeightSpec& first = graph.value(one.in.weight).weight;
    const WeightSpec& second = graph.value(other.in.weight).weight;
    return one.in.x == other.in.x && (one.in.bias == no_value) == (other.in.bias == no_value) &&
           first.dtype == second.dtype && first.scheme == second.scheme;
  };
  for (const std::vector<NodeId>& readers : users) {
    std::vector<LinearNode> linears;
    for (const NodeId id : readers) {
      const auto linear = graph.node(id).match<op::Linear>();
      if (!linear || !may_merge(*linear) || !(linears.empty() || are_alike(linears[0], *linear))) continue;
      if (linears.empty()) graph.enter_section_of(id);
      linears.push_back(*linear);
    }
    if (linears.size() > 1) merge(graph, linears);
  }
}

// Fuses the RoPE of Q and of K into AppendKv.
void fuse_rope_append(Graph& graph) {
  rewrite_each<op::Attention>(graph, [&](const NodeOf<op::Attention>& attention) {
    const auto q = graph.match_producer<op::Rope>(attention.in.q);
    const auto append = graph.match_producer<op::AppendKv>(attention.in.k_cache);
    const auto k = graph.match_producer<op::Rope>(append ? append->in.k : no_value);
    if (!q || !k || q->op != k->op || q->in.positions != k->in.positions ||
        q->in.frequencies != k->in.frequencies || q->in.long_frequencies != k->in.long_frequencies)
      return;
    const auto fused =
        graph.add(append->name, op::AppendKv{append->op.head_size, append->op.page_size, q->op.magnitude},
                  {k->in.x, append->in.v, append->in.cache_rows, append->in.k_cache, append->in.v_cache,
                   q->in.x, q->in.positions, q->in.frequencies, q->in.long_frequencies, q->in.long_context});
    graph.replace_uses(q->out.y, fused.q);
    graph.replace_uses(append->out.k_cache, fused.k_cache);
    graph.replace_uses(append->out.v_cache, fused.v_cache);
  });
}

// Fuses a residual Add into the Norm that reads it.
void fuse_add_norm(Graph& graph) {
  rewrite_each<op::Norm>(graph, [&](const NodeOf<op::Norm>& norm) {
    const auto add = graph.match_producer<op::Add>(norm.in.x);
    if (!add || norm.in.residual != no_value) return;
    const auto fused =
        graph.add(norm.name, norm.op,
                  {.x = add->in.a, .weight = norm.in.weight, .bias = norm.in.bias, .residual = add->in.b});
    graph.replace_uses(add->out.y, fused.sum);
    graph.replace_uses(norm.out.y, fused.y);
  });
}

// activation(gate) * up becomes one node.
void fuse_gated_activation(Graph& graph) {
  rewrite_each<op::Multiply>(graph, [&](const NodeOf<op::Multiply>& product) {
    const auto gate = graph.match_producer<op::Activation>(product.in.a);
    if (!gate || gate->in.up != no_value) return;
    graph.replace_uses(product.out.y,
                       graph.apply(product.name, gate->op, {.x = gate->in.x, .up = product.in.b}));
  });
}

constexpr std::array<Fusion, 4> fusion_table = {{
    {"merge_linears", merge_linears},
    {"rope_append", fuse_rope_append},
    {"add_norm", fuse_add_norm},
    {"gated_activation", fuse_gated_activation},
}};

}  // namespace

std::span<const Fusion> all_fusions() { return fusion_table; }

void fuse(Graph& graph, std::span<const Fusion> fusions) {
  for (const Fusion& fusion : fusions) fusion.rewrite(graph);
}

}  // namespace infer_dist
