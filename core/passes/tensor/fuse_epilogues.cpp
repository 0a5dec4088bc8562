#include "core/passes/tensor/fuse_epilogues.h"

#include <cmath>

#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/views.h"
#include "core/ops/tensor/windows.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

// The value as a vector, if it is a constant that varies only along its last axis.
Tensor channel_vector(Rewriter& r, ValueId id) {
  const Tensor whole = r[id];
  if (!whole.is_foldable() || whole.axes() == 0) return {};
  const Tensor small = whole.unexpanded();
  return small.elements() == small.size(-1) ? small.reshape({small.elements()}).expand({whole.size(-1)})
                                            : Tensor();
}

// Whether a float16 constant has overflowed. The other types have range to spare.
bool overflows(Rewriter& r, const Tensor& constant) {
  if (!constant || !constant.is_foldable() || constant.dtype() != DType::float16) return false;
  const Tensor largest = constant.map(Opcode::abs).reduce(ReduceKind::max, all_axes(constant.axes()));
  return !std::isfinite(r.evaluator()(r.graph(), largest.id()).floats().at(0));
}

// Each of these absorbs `x + other` or `x * other` into the producer of x, or returns an absent Tensor.

Tensor absorb_in_matmul(Rewriter& r, Opcode code, ValueId x, ValueId other) {
  const auto product = r.old().match_producer<op::MatMul>(x);
  if (!product || code != Opcode::add || product->in.bias != no_value) return {};
  const Tensor bias = channel_vector(r, other);
  return bias ? apply_op(product->op, {r[product->in.a], r[product->in.b], bias}) : Tensor();
}

Tensor absorb_in_convolution(Rewriter& r, Opcode code, ValueId x, ValueId other) {
  const auto convolution = r.old().match_producer<op::Convolution>(x);
  if (!convolution || convolution->op.relu || convolution->in.residual != no_value) return {};
  Tensor weight = r[convolution->in.weight];
  Tensor bias = r[convolution->in.bias];
  Tensor residual;
  const Tensor vector = channel_vector(r, other);
  if (code == Opcode::add && vector) {
    bias = bias ? bias + vector : vector;
  } else if (code == Opcode::add && r.unexpanded(other) == other && other != x) {
    residual = r[other];
  } else if (code == Opcode::multiply && vector && weight.is_foldable()) {
    weight = weight * vector.reshape(with_extent(Extents(weight.axes(), 1), 0, vector.elements()));
    if (bias) bias = bias * vector;
    if (overflows(r, weight) || overflows(r, bias)) return {};
  } else {
    return {};
  }
  return apply_op(convolution->op, {r[convolution->in.x], weight, bias, residual});
}

Tensor absorb_in_norm(Rewriter& r, Opcode code, ValueId x, ValueId other) {
  const auto norm = r.old().match_producer<op::Normalize>(x);
  if (!norm || norm->in.bias != no_value || (code == Opcode::multiply && norm->in.weight != no_value))
    return {};
  const Tensor vector = channel_vector(r, other);
  if (!vector) return {};
  return code == Opcode::multiply ? apply_op(norm->op, {r[norm->in.x], vector})
                                  : apply_op(norm->op, {r[norm->in.x], r[norm->in.weight], vector});
}

Tensor absorb_pointwise(Rewriter& r, const Node& node) {
  if (const auto relu = r.operands(node.outputs[0], Opcode::relu)) {
    auto convolution = r.old().match_producer<op::Convolution>((*relu)[0]);
    if (!convolution || !r.has_one_reader((*relu)[0])) return {};
    convolution->op.relu = true;
    const auto& in = convolution->in;
    return apply_op(convolution->op, {r[in.x], r[in.weight], r[in.bias], r[in.residual]});
  }
  for (const Opcode code : {Opcode::add, Opcode::multiply}) {
    const auto operands = r.operands(node.outputs[0], code);
    for (int side = 0; operands && side < 2; ++side) {
      const ValueId x = (*operands)[side];
      if (!r.has_one_reader(x) || r.old().value(x).foldable) continue;
      for (const auto absorb : {absorb_in_matmul, absorb_in_convolution, absorb_in_norm}) {
        if (const Tensor fused = absorb(r, code, x, (*operands)[1 - side])) return fused;
      }
    }
  }
  return {};
}

Tensor absorb_residual(Rewriter& r, const Node& node) {
  auto norm = node.match<op::Normalize>();
  const auto sum = norm ? r.operands(norm->in.x, Opcode::add) : std::nullopt;
  if (!norm || !sum || r.unexpanded((*sum)[0]) != (*sum)[0] || r.unexpanded((*sum)[1]) != (*sum)[1])
    return {};
  norm->op.keeps_sum = !r.has_one_reader(norm->in.x);
  const std::vector<Tensor> outputs =
      apply_all(norm->op, {r[(*sum)[0]], r[norm->in.weight], r[norm->in.bias], r[(*sum)[1]]});
  if (norm->op.keeps_sum) r.remap(norm->in.x, outputs[1]);
  return outputs[0];
}

Tensor absorb_activation(Rewriter& r, const Node& node) {
  using enum ActivationFunction;
  for (const auto& [code, function] : {std::pair(Opcode::relu, relu),
                                       {Opcode::silu, silu},
                                       {Opcode::gelu, gelu},
                                       {Opcode::gelu_tanh, gelu_tanh}}) {
    const auto operands = r.operands(node.outputs[0], code);
    if (!operands || !r.has_one_reader((*operands)[0])) continue;
    const auto reshape = r.old().match_producer<op::Reshape>((*operands)[0]);
    const ValueId x = reshape ? reshape->in.x : (*operands)[0];
    auto product = r.old().match_producer<op::MatMul>(x);
    if (!product || product->op.activation || !r.has_one_reader(x)) return {};
    product->op.activation = function;
    return apply_op(product->op, {r[product->in.a], r[product->in.b], r[product->in.bias]})
        .reshape(r[(*operands)[0]].shape());
  }
  return {};
}

// Whether the node multiplies `a` by weights, in such a way that it can be a part of a wider MatMul. The
// parts of the result then begin at 16-byte boundaries.
bool is_projection_of(const Graph& graph, const Node& node, ValueId a) {
  const auto product = node.match<op::MatMul>();
  if (!product || product->in.a != a || product->op.activation) return false;
  const Value& weights = graph.value(product->in.b);
  return weights.foldable && weights.type.shape.size() == 2 && weights.type.columns() % 8 == 0 &&
         (product->in.bias == no_value || graph.value(product->in.bias).foldable);
}

Tensor join_projections(Rewriter& r, const Node& node) {
  if (!node.op.is<op::MatMul>() || !is_projection_of(r.old(), node, node.inputs[0])) return {};
  const ValueId a = node.inputs[0];
  std::vector<ValueId> products;
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  bool has_bias = false;
  for (const NodeId id : r.readers(a)) {
    const Node& reader = r.old().node(id);
    if (!is_projection_of(r.old(), reader, a)) continue;
    const auto in = name_operands<op::MatMul::Inputs<ValueId>>(reader.inputs);
    products.push_back(reader.outputs[0]);
    weights.push_back(r[in.b]);
    biases.push_back(in.bias != no_value ? r[in.bias] : r[in.b].scalar(0).expand({r[in.b].size(1)}));
    has_bias = has_bias || in.bias != no_value;
  }
  if (products.size() < 2) return {};
  const Tensor joined =
      apply_op(op::MatMul{}, {r[a], concat(weights, 1), has_bias ? concat(biases, 0) : Tensor()});
  int64_t column = 0;
  for (size_t part = 0; part < products.size(); column += weights[part++].size(1))
    r.remap(products[part], joined.slice(-1, {column, column + weights[part].size(1)}));
  return r[node.outputs[0]];
}

}  // namespace

void fuse_epilogues(Graph& graph, const Evaluator& evaluate) {
  rewrite_fully(graph, evaluate, absorb_pointwise);
  rewrite(graph, evaluate, absorb_residual);
}

void fuse_matmuls(Graph& graph, const Evaluator& evaluate) {
  rewrite(graph, evaluate, absorb_activation);
  rewrite(graph, evaluate, join_projections);
}

}  // namespace infer_dist
