#pragma once

#include <optional>

#include "core/ops/activation_function.h"
#include "core/ops/tensor/rules.h"

namespace infer_dist::op {

// y = activation(a b + bias), in a float dtype, with sums in float32.
struct MatMul {
  static constexpr auto name = "matmul";

  // The node's part in tensor parallelism, which `mark_matmul_pairs` chooses. A row-parallel MatMul asks for
  // only its rank's columns of a. That request passes back through the `narrow` rules of the nodes before it,
  // and ends at the column-parallel MatMuls, which then need only some columns of their weights.
  enum class Role { replicated, column_parallel, row_parallel };
  Role role = Role::replicated;
  int64_t unit = 0;  // row-parallel: K is cut at multiples of this

  std::optional<ActivationFunction> activation;
  bool has_weights = false;  // b and the bias never change, so a kernel may read them ahead of time

  template <typename T>
  struct Inputs {
    T a;     // [..., M, K]
    T b;     // [K, N], or [..., K, N] with the leading axes of a
    T bias;  // optional; [N]
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

}  // namespace infer_dist::op
