#include <algorithm>

#include "core/ops/tensor/views.h"
#include "core/passes/tensor/recognize.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

// x, if `id` is the mean of each of its rows.
ValueId row_mean_of(const Rewriter& r, ValueId id) {
  const auto reduce = r.old().match_producer<op::Reduce>(r.unexpanded(id));
  return reduce && reduce->op.kind == ReduceKind::mean ? reduce->in.x : no_value;
}

// epsilon, if `id` is sqrt(mean(x * x) + epsilon).
std::optional<float> epsilon_of_root(const Rewriter& r, ValueId id, ValueId x) {
  const auto root = r.operands(r.unexpanded(id), Opcode::sqrt);
  const auto sum = root ? r.operands((*root)[0], Opcode::add) : std::nullopt;
  if (!sum) return std::nullopt;
  for (const int side : {0, 1}) {
    const auto square = r.operands(row_mean_of(r, (*sum)[side]), Opcode::multiply);
    if (square && (*square)[0] == x && (*square)[1] == x) return r.float_scalar((*sum)[1 - side]);
  }
  return std::nullopt;
}

// The norm, if `x / root` is one.
Tensor norm_of_quotient(Rewriter& r, ValueId x, ValueId root) {
  const std::optional<float> epsilon = epsilon_of_root(r, root, x);
  if (!epsilon) return {};
  const auto difference = r.operands(x, Opcode::subtract);
  const bool centred = difference && row_mean_of(r, (*difference)[1]) == (*difference)[0];
  return apply_op(op::Normalize{.centred = centred, .epsilon = *epsilon},
                  {r[centred ? (*difference)[0] : x]});
}

Tensor match_norm(Rewriter& r, const Node& node) {
  const ValueId y = node.outputs[0];
  if (const auto quotient = r.operands(y, Opcode::divide))
    return norm_of_quotient(r, (*quotient)[0], (*quotient)[1]);
  const auto product = r.operands(y, Opcode::multiply);
  if (!product) return {};
  for (const int side : {0, 1}) {
    const auto inverse = r.operands(r.unexpanded((*product)[1 - side]), Opcode::divide);
    if (!inverse || r.float_scalar((*inverse)[0]) != 1.F) continue;
    if (const Tensor norm = norm_of_quotient(r, (*product)[side], (*inverse)[1])) return norm;
  }
  return {};
}

// The axis, if `id` is this reduction of x along one axis.
std::optional<int64_t> reduced_axis(const Rewriter& r, ValueId id, ReduceKind kind, ValueId x) {
  const Graph& graph = r.old();
  id = r.unexpanded(id);
  const auto reshape = graph.match_producer<op::Reshape>(id);
  const auto reduce = graph.match_producer<op::Reduce>(reshape ? reshape->in.x : id);
  if (!reduce || reduce->op.kind != kind) return std::nullopt;
  const Extents shape = extents_of(graph.type(x));
  const auto transpose = reduce->in.x != x ? graph.match_producer<op::Transpose>(reduce->in.x) : std::nullopt;
  if ((transpose ? transpose->in.x : reduce->in.x) != x) return std::nullopt;
  const Extents order = transpose ? transpose->op.order : all_axes(std::ssize(shape));
  const bool fits = std::is_sorted(order.begin(), order.end() - 1) &&
                    extents_of(graph.type(id)) == with_extent(shape, order.back(), 1);
  return fits ? std::optional(order.back()) : std::nullopt;
}

// With d = x - max(x), the softmax is exp(d) / sum(exp(d)), and its logarithm d - log(sum(exp(d))).
Tensor match_softmax(Rewriter& r, const Node& node) {
  const auto quotient = r.operands(node.outputs[0], Opcode::divide);
  const auto difference = r.operands(node.outputs[0], Opcode::subtract);
  const auto logarithm = difference ? r.operands(r.unexpanded((*difference)[1]), Opcode::log) : std::nullopt;
  ValueId powers = quotient ? (*quotient)[0] : no_value;
  if (difference && logarithm) {
    for (const NodeId reader : r.readers((*difference)[0])) {
      if (const ValueId id = r.old().node(reader).outputs[0]; r.operands(id, Opcode::exp)) powers = id;
    }
  }
  const auto exponential = r.operands(powers, Opcode::exp);
  const auto shifted = exponential ? r.operands((*exponential)[0], Opcode::subtract) : std::nullopt;
  if (!shifted) return {};
  const ValueId total = quotient ? (*quotient)[1] : logarithm ? (*logarithm)[0] : no_value;
  const std::optional<int64_t> axis = reduced_axis(r, total, ReduceKind::sum, powers);
  if (!axis || axis != reduced_axis(r, (*shifted)[1], ReduceKind::max, (*shifted)[0])) return {};
  return apply_op(op::Softmax{.logarithm = !quotient}, {r[(*shifted)[0]].move_axis(*axis, -1)})
      .move_axis(-1, *axis);
}

Tensor drop_widening(Rewriter& r, const Node& node) {
  const auto narrowing = r.operands(node.outputs[0], Opcode::cast);
  if (!narrowing) return {};
  const Value& wide = r.old().value((*narrowing)[0]);
  if (wide.producer == no_node || wide.type.dtype != DType::float32) return {};
  const Node& inner = r.old().node(wide.producer);
  if (!inner.op.is<op::Normalize, op::Softmax>()) return {};
  const auto widening = r.operands(inner.inputs[0], Opcode::cast);
  const DType dtype = r.old().type(node.outputs[0]).dtype;
  if (!widening || r.old().type((*widening)[0]).dtype != dtype || !is_float(dtype)) return {};
  std::vector<Tensor> inputs = r.inputs_of(inner);
  inputs[0] = r[(*widening)[0]];
  return Tensor::emit(inner.op, inputs.size(), inputs)[0];
}

}  // namespace

void recognize_norms(Graph& graph, const Evaluator& evaluate) {
  rewrite(graph, evaluate, match_norm);
  rewrite(graph, evaluate, match_softmax);
  rewrite(graph, evaluate, drop_widening);
}

}  // namespace infer_dist
