#include "core/passes/tensor/autocast.h"

#include <algorithm>

#include "core/ops/collectives.h"
#include "core/ops/tensor/dense_attention.h"
#include "core/ops/tensor/indexing.h"
#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/rows.h"
#include "core/ops/tensor/windows.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

bool is_updated_state(const Graph& graph, ValueId id) {
  while (graph.value(id).producer != no_node && graph.node(graph.value(id).producer).op.is_view())
    id = graph.node(graph.value(id).producer).inputs[0];
  const auto scatter = graph.match_producer<op::Scatter>(id);
  return scatter && scatter->op.in_place;
}

// Masked scores, such as -1e9, would become -inf in float16, and a row of them NaN.
bool feeds_softmax(const Rewriter& r, ValueId id) {
  return std::ranges::any_of(r.readers(id), [&](NodeId reader) {
    const Node& node = r.old().node(reader);
    return node.op.is<op::Softmax>() || (node.op.is_view() && feeds_softmax(r, node.outputs[0]));
  });
}

// The program computes as before. Only its loads and its result change their type.
Tensor narrow_pointwise(op::Pointwise pointwise, const std::vector<Tensor>& inputs, DType dtype) {
  for (Instruction& step : pointwise.program) {
    if (step.code == Opcode::load) step.dtype = inputs[step.operands[0]].dtype();
  }
  Instruction& last = pointwise.program.back();
  if (last.dtype == DType::float32) last.dtype = dtype;
  return apply_op(pointwise, inputs);
}

Tensor narrow_node(Rewriter& r, const Node& node, DType dtype) {
  std::vector<Tensor> inputs = r.inputs_of(node);
  bool reads_narrowed = false;
  for (size_t at = 0; at < inputs.size(); ++at)
    reads_narrowed =
        reads_narrowed || (inputs[at] && inputs[at].dtype() != r.old().type(node.inputs[at]).dtype);

  const Op& op = node.op;
  if (op.is<op::Pointwise>()) {
    if (!reads_narrowed) return {};
    return narrow_pointwise(op.as<op::Pointwise>(), inputs,
                            feeds_softmax(r, node.outputs[0]) ? DType::float32 : dtype);
  }
  const bool is_sum = op.is<op::CumulativeSum>() ||
                      (op.is<op::Reduce>() && (op.as<op::Reduce>().kind == ReduceKind::sum ||
                                               op.as<op::Reduce>().kind == ReduceKind::product));
  // A graph that came with collectives may differ between the ranks, which must still agree on their types.
  const bool keeps_types = is_sum || op.is<op::Scatter>() ||
                           (op.is_collective() && !r.old().kept().empty()) ||
                           (op.is<op::DenseAttention>() && is_updated_state(r.old(), node.inputs[1]));
  const bool narrows =
      !keeps_types && (reads_narrowed || op.is<op::Convolution, op::DenseAttention>() ||
                       (op.is<op::MatMul>() && inputs[1].is_foldable() && inputs[1].axes() == 2));
  // Attention's bias keeps its range.
  for (size_t at = 0; at < (op.is<op::DenseAttention>() ? 3 : inputs.size()); ++at) {
    if (inputs[at] && r.old().type(node.inputs[at]).dtype == DType::float32)
      inputs[at] = inputs[at].cast(narrows ? dtype : DType::float32);
  }
  return r.copy(node, inputs);
}

}  // namespace

void autocast(Graph& graph, const Evaluator& evaluate, DType dtype) {
  rewrite(graph, evaluate, [&](Rewriter& r, const Node& node) { return narrow_node(r, node, dtype); });
}

}  // namespace infer_dist
