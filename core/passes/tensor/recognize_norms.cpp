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
  rewrite(graph, evaluate, drop_widening);
}

}  // namespace infer_dist
