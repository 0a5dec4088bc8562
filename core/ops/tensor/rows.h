#pragma once

#include "core/ops/tensor/rules.h"

// Ops along the last axis. A row is the elements that differ only in that axis.

namespace infer_dist {

// NaN is the minimum and the maximum of any row that has one.
enum class ReduceKind {
  sum,
  mean,
  product,
  min,
  max,
  // The index of the extreme, as an int64. Of equal ones, the first or the last is taken.
  first_argmin,
  last_argmin,
  first_argmax,
  last_argmax,
  // For a row of indices: the one that needs the longest axis, as an int64. Both 2 and -3 need a length of 3.
  farthest_index,
};

namespace op {

// Reduces each row to one element. The axis remains, with length 1.
struct Reduce : ReplicatedOp {
  static constexpr auto name = "reduce";
  ReduceKind kind = ReduceKind::sum;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

struct CumulativeSum : ReplicatedOp {
  static constexpr auto name = "cumulative_sum";

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
};

struct Softmax : ReplicatedOp {
  static constexpr auto name = "softmax";
  bool logarithm = false;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// RMSNorm or LayerNorm, as op::Norm but for any tensor: y = normalised(x + residual) * weight + bias.
struct Normalize : ReplicatedOp {
  static constexpr auto name = "normalize";
  bool centred = false;
  float epsilon = 0;
  bool keeps_sum = false;

  template <typename T>
  struct Inputs {
    T x;
    T weight;    // optional; a vector of a row's length, and of any float dtype
    T bias;      // optional; like the weight
    T residual;  // optional; like x
  };
  template <typename T>
  struct Outputs {
    T y;
    T sum;  // x + residual; only with `keeps_sum`
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// The k largest or smallest elements of each row, the most extreme first. Of equal ones, the earlier comes
// first.
struct TopK : ReplicatedOp {
  static constexpr auto name = "top_k";
  int64_t k = 1;
  bool largest = true;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  struct Outputs {
    T values;
    T indices;  // int64
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  std::string attributes() const;
};

}  // namespace op
}  // namespace infer_dist
