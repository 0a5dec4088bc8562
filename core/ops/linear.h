#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/ir/op_rules.h"

namespace infer_dist::op {

// y = x weight^T + bias. On the CPU the weight may be of a narrower float type than x.
//
// For a quantised weight, `quantize_linears` adds the scales and a Quantize of x. The GEMM then sums the
// products within each quantisation group along K, and multiplies that sum by the group's scale of x and its
// scale of the weight.
struct Linear {
  static constexpr auto name = "linear";
  std::optional<DType> output_dtype;  // unset: the dtype of x. LM heads and routers set float32.

  template <typename T>
  struct Inputs {
    T x;              // [M, K]
    T weight;         // [N, K]
    T bias;           // optional; [1, N] in the output's type
    T x_scales;       // optional; [M, groups]
    T weight_scales;  // with x_scales; [N, groups]
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  int64_t flops(const Inputs<InputType>& in, const Workload& work) const;
  std::string label(const Inputs<InputType>& in) const;
};

}  // namespace infer_dist::op
