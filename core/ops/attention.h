#pragma once

#include "core/ir/op_rules.h"
#include "core/ir/type.h"
#include "core/ops/attention_shape.h"

namespace infer_dist::op {

// Causal attention over the paged KV cache, which already holds the step's own keys and values. Padding rows
// of the output are left unwritten. T is the step's number of tokens (core/ops/symbols.h).
struct Attention {
  static constexpr auto name = "attention";
  AttentionShape shape;
  float scale = 1;
  float soft_cap = 0;  // on the scaled scores; 0 is none
  // Under --reproducible the output is all-gathered, which needs the same width on every rank. A rank with
  // fewer heads than the others pads its output with this many heads, which are left unwritten.
  int32_t spare_heads = 0;

  template <typename T>
  struct Inputs {
    T q;  // [T, query_heads * head_size]
    T k_cache;
    T v_cache;
    T page_table;
    T kv_lengths;
    T alibi_slopes;  // optional; [1, query_heads] in float32
    // The attention planner's work items: a graph input that `share_attention_plans` adds after sharding.
    T plan;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  int64_t flops(const Inputs<InputType>& in, const Workload& work) const;
  void count_bytes(const Inputs<InputType>& in, const Workload& work, Inputs<int64_t>& bytes) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;

  // The type of the K cache and of the V cache, for queries of type `dtype`.
  TensorType cache_type(DType dtype) const;
};

}  // namespace infer_dist::op
