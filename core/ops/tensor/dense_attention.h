#pragma once

#include "core/ir/type.h"
#include "core/ops/tensor/rules.h"
#include "infer_dist/attention_spec.h"

namespace infer_dist::op {

// Attention over keys and values that are ordinary tensors, on the attention library. A query that sees no
// key gets zeros.
struct DenseAttention : ReplicatedOp {
  static constexpr auto name = "dense_attention";
  float scale = 1;
  float soft_cap = 0;  // 0 is none
  AttentionMask mask;
  // Query head h reads KV head (h + group_offset) / group.
  int32_t group = 1;
  int32_t group_offset = 0;

  template <typename T>
  struct Inputs {
    T q;        // [batch, queries, heads, head size]
    T k;        // [batch, keys, KV heads, head size]
    T v;        // [batch, keys, KV heads, value size]
    T bias;     // optional; [batch, queries, heads, keys] in any float dtype, added to the scores
    T lengths;  // optional; int32 [batch]: how many of the keys exist
  };
  template <typename T>
  using Outputs = OneOutput<T>;  // [batch, queries, heads, value size]

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;

  // Whether the library has kernels for these q and v.
  static bool supports(const TensorType& q, const TensorType& v);
};

}  // namespace infer_dist::op
