#include <cmath>
#include <utility>

#include "core/ops/tensor/dense_attention.h"
#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/views.h"
#include "core/passes/tensor/recognize.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {
namespace {

// The input of a softmax, as scale * q keys + bias.
struct AttentionScores {
  ValueId q = no_value;
  ValueId keys = no_value;  // k, transposed
  float scale = 1;
  Tensor bias;  // not yet broadcast

  void add_bias(const Tensor& more) {
    bias = bias ? bias.cast(DType::float32) + more.cast(DType::float32) : more;
  }
};

ValueId before_float_cast(const Rewriter& r, ValueId id) {
  const auto cast = r.operands(id, Opcode::cast);
  return cast && is_float(r.old().type((*cast)[0]).dtype) && is_float(r.old().type(id).dtype) ? (*cast)[0]
                                                                                              : id;
}

// Takes `id` as factor * x, and returns both. The factor is 1 if it is no such product.
std::pair<ValueId, float> split_factor(const Rewriter& r, ValueId id) {
  if (const auto product = r.operands(id, Opcode::multiply)) {
    for (const int side : {0, 1}) {
      if (const auto factor = r.float_scalar((*product)[side])) return {(*product)[1 - side], *factor};
    }
  }
  if (const auto quotient = r.operands(id, Opcode::divide)) {
    if (const auto divisor = r.float_scalar((*quotient)[1])) return {(*quotient)[0], 1 / *divisor};
  }
  return {id, 1};
}

std::optional<AttentionScores> match_scores(Rewriter& r, ValueId id, int depth) {
  if (depth == 0) return std::nullopt;
  id = before_float_cast(r, id);
  if (const auto product = r.old().match_producer<op::MatMul>(id)) {
    const auto [q, q_factor] = split_factor(r, product->in.a);
    const auto [keys, key_factor] = split_factor(r, product->in.b);
    return AttentionScores{q, keys, q_factor * key_factor};
  }
  if (const auto [inner, factor] = split_factor(r, id); inner != id) {
    std::optional<AttentionScores> scores = match_scores(r, inner, depth - 1);
    if (scores) scores->scale *= factor;
    if (scores && scores->bias) scores->bias = scores->bias.cast(DType::float32) * factor;
    return scores;
  }
  // Scores that a Where replaces are not matched: a bias would not remove the NaN of a key that is masked
  // out.
  const auto sum = r.operands(id, Opcode::add);
  for (int side = 0; sum && side < 2; ++side) {
    std::optional<AttentionScores> scores = match_scores(r, (*sum)[side], depth - 1);
    if (!scores) continue;
    scores->add_bias(r[(*sum)[1 - side]].unexpanded());
    return scores;
  }
  return std::nullopt;
}

// PyTorch exports `where(isnan(p), 0, p)` for rows that see no key. Our kernels give those rows zeros anyway.
ValueId before_nan_guard(const Rewriter& r, ValueId id) {
  const auto choice = r.operands(id, Opcode::select);
  if (!choice || r.float_scalar((*choice)[1]) != 0.F) return id;
  const ValueId p = (*choice)[2];
  const auto negation = r.operands((*choice)[0], Opcode::equal);
  if (!negation || r.scalar((*negation)[1]) != Scalar{0}) return id;
  const auto is_number = r.operands((*negation)[0], Opcode::equal);
  return is_number && (*is_number)[0] == p && (*is_number)[1] == p ? p : id;
}

// Turns [..., head size, keys] back into [..., keys, head size]. PyTorch's exporter merges the batch and the
// heads around its transpose. That is undone too, because the heads could not be sharded through it.
Tensor untransposed_keys(const Tensor& keys) {
  Graph& graph = keys.graph();
  const Tensor k = keys.move_axis(-1, -2);
  const auto outer = graph.match_producer<op::Reshape>(keys.id());
  const auto transpose = outer ? graph.match_producer<op::Transpose>(outer->in.x) : std::nullopt;
  if (!transpose || transpose->op.order != Extents{0, 2, 1}) return k;
  const Tensor merged(graph, transpose->in.x);
  return merged.size(1) == k.size(-2) && merged.size(2) == k.size(-1) ? merged.reshape(k.shape()) : k;
}

// The heads of [batch, heads, keys, size] before each was repeated for its GQA group, or else `heads` itself.
Tensor unrepeated_heads(const Tensor& heads) {
  const auto reshape = heads.graph().match_producer<op::Reshape>(heads.id());
  if (!reshape) return heads;
  const Tensor repeated(heads.graph(), reshape->in.x);
  if (repeated.axes() != 5) return heads;
  const Extents own{heads.size(0), repeated.size(1), 1, heads.size(2), heads.size(3)};
  if (repeated.unexpanded().shape() != own || with_extent(repeated.shape(), 2, 1) != own) return heads;
  return repeated.unexpanded().reshape(with_extent(heads.shape(), 1, own[1]));
}

Tensor match_attention(Rewriter& r, const Node& node) {
  const auto product = node.match<op::MatMul>();
  if (!product) return {};
  const ValueId weights = before_float_cast(r, before_nan_guard(r, before_float_cast(r, product->in.a)));
  const auto softmax = r.old().match_producer<op::Softmax>(weights);
  if (!softmax || softmax->op.logarithm) return {};
  constexpr int most_steps = 6;
  const std::optional<AttentionScores> scores = match_scores(r, softmax->in.x, most_steps);
  if (!scores || !std::isfinite(scores->scale)) return {};

  Tensor q = r[scores->q];
  Tensor v = r[product->in.b];
  const int32_t axes = q.axes();
  if (axes < 3 || axes > 4 || v.axes() != axes || r[scores->keys].axes() != axes || q.dtype() != v.dtype())
    return {};
  // With three axes, the first is taken as the heads.
  const auto with_batch = [&](const Tensor& operand) { return axes == 3 ? operand.unsqueeze(0) : operand; };
  q = with_batch(q);
  v = with_batch(v);
  Tensor k = with_batch(untransposed_keys(r[scores->keys]));
  if (unrepeated_heads(k).size(1) == unrepeated_heads(v).size(1)) {
    k = unrepeated_heads(k);
    v = unrepeated_heads(v);
  }
  const Extents swap{0, 2, 1, 3};
  if (!op::DenseAttention::supports(q.transpose(swap).type(), v.transpose(swap).type())) return {};
  const Tensor bias =
      scores->bias ? scores->bias.expand(with_extent(q.shape(), 3, k.size(2))).transpose(swap) : Tensor();
  const op::DenseAttention attention{.scale = scores->scale,
                                     .group = static_cast<int32_t>(q.size(1) / k.size(1))};
  return apply_op(attention, {q.transpose(swap), k.transpose(swap), v.transpose(swap), bias})
      .transpose(swap)
      .reshape(extents_of(r.old().type(product->out.y)));
}

}  // namespace

void recognize_attention(Graph& graph, const Evaluator& evaluate) {
  rewrite(graph, evaluate, match_attention);
}

}  // namespace infer_dist
