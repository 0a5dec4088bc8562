#include "core/ops/tensor/dense_attention.h"

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

bool DenseAttention::supports(const TensorType& q, const TensorType& v) {
  if (!is_float(q.dtype) || q.shape.size() != 4 || v.shape.size() != 4) return false;
  const auto is_head_size = [](Dim size) { return size.factor % 8 == 0 && size.factor <= 256; };
  // The library counts rows and keys in 32 bits, and heads in 16.
  constexpr int64_t most = 1 << 29;
  return is_head_size(q.shape[3]) && is_head_size(v.shape[3]) && q.elements({}) > 0 && v.elements({}) > 0 &&
         q.elements({}) / q.shape[3].factor < most && v.shape[1].factor < most &&
         q.shape[2].factor <= INT16_MAX;
}

DenseAttention::Outputs<OutputType> DenseAttention::infer(const Inputs<InputType>& in) const {
  expect(supports(in.q, in.v) && in.v.dtype == in.q.dtype,
         "the attention library has no kernel for this q and v");
  const Extents q = extents_of(in.q);
  const Extents v = extents_of(in.v);
  expect(in.k == tensor_type(in.q.dtype, Extents{q[0], v[1], v[2], q[3]}) && v[0] == q[0],
         "k must have the batch and head size of q, and the keys and heads of v");
  expect(group > 0 && ceil_div(q[2] + group_offset, group) == v[2],
         "the KV heads must be those that the query heads read");
  expect(!in.bias || (is_float(in.bias.dtype) && extents_of(in.bias) == with_extent(q, 3, v[1])),
         "the bias must be a float tensor of [batch, queries, heads, keys]");
  expect(!in.lengths || in.lengths == tensor_type(DType::int32, Extents{q[0]}),
         "the lengths must be int32[batch]");
  return {tensor_type(in.q.dtype, with_extent(q, 3, v[3]))};
}

ValueId DenseAttention::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  if (cut.axis != 2) return no_value;
  const Range heads{cut.range.begin + group_offset, cut.range.end + group_offset};
  const Cut kv_heads{2, {heads.begin / group, ceil_div(heads.end, group)}};
  DenseAttention own = *this;
  own.group_offset = static_cast<int32_t>(heads.begin % group);
  return p.graph().apply(p.graph().scope(), own,
                         {p.narrowed(in.q, cut), p.narrowed(in.k, kv_heads), p.narrowed(in.v, kv_heads),
                          p.narrowed(in.bias, cut), p.replicated(in.lengths)});
}

std::string DenseAttention::attributes() const {
  return fmt::format("scale={} cap={} window={}:{}{} group={}+{}", scale, soft_cap, mask.left, mask.right,
                     mask.top_left ? " top_left" : "", group, group_offset);
}

}  // namespace infer_dist::op
