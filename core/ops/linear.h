#pragma once

#include <optional>

#include "core/base/dtype.h"
#include "core/ir/op_rules.h"

namespace infer_dist::op {

// y = x weight^T + bias. On the CPU the weight may be of a narrower float type than x.
//
// For a quantised weight, `quantize_linears` adds the scales and a Quantize of x. The GEMM then sums each
// group's products, and multiplies that sum by the two scales.
struct Linear {
  static constexpr auto name = "linear";
  std::optional<DType> output_dtype;  // unset: x's. Logits are float32.

  template <typename T>
  struct Inputs {
    T x;              // [rows, in]
    T weight;         // [out, in]
    T bias;           // optional; [1, out] in the output's type
    T x_scales;       // optional; [rows, groups]
    T weight_scales;  // with x_scales; [out, groups]
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  int64_t flops(const Inputs<InputType>& in, const Workload& work) const;
  std::string label(const Inputs<InputType>& in) const;
};

}  // namespace infer_dist::op
