#pragma once

#include "core/ir/op_rules.h"

namespace infer_dist::op {

// RMSNorm or LayerNorm of each row, or of each group of columns in a row:
// `y = normalised(x) * (weight_offset + weight) + bias`
// With a residual, x + residual is rounded to x's type, stored in `sum`, and normalised instead of x.
struct Norm {
  static constexpr auto name = "norm";
  bool centred = false;  // LayerNorm: the mean is subtracted first
  float epsilon = 0;
  // These two are only for RMSNorm without a bias.
  float weight_offset = 0;  // 1 in Gemma; added in float32
  int32_t group_size = 0;   // a head's size for QK-norm, whose heads share the weight; 0: the whole row

  template <typename T>
  struct Inputs {
    T x;
    T weight;    // [1, width of a group]
    T bias;      // optional; like the weight
    T residual;  // optional; like x
  };
  template <typename T>
  struct Outputs {
    T y;
    T sum;  // only with a residual
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;

  // Whether this is an ordinary norm: over whole rows, and without a weight offset.
  bool is_plain() const { return weight_offset == 0 && group_size == 0; }
  bool operator==(const Norm&) const = default;
};

}  // namespace infer_dist::op
