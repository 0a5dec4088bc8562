#pragma once

#include <vector>

#include "core/ops/tensor/rules.h"

// Ops that rearrange a tensor without computing. `assign_strides` turns the first four into Strided, with a
// copy only where strides cannot express them.

namespace infer_dist::op {

// The same elements in row-major order, under another shape.
struct Reshape : ReplicatedOp {
  static constexpr auto name = "reshape";
  static constexpr bool is_view = true;
  std::vector<int64_t> shape;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// Axis i of y is axis order[i] of x.
struct Transpose : ReplicatedOp {
  static constexpr auto name = "transpose";
  static constexpr bool is_view = true;
  std::vector<int64_t> order;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;

  std::vector<int64_t> inverse() const;
};

// The `count` indices start, start + step and so on of one axis. The step may be negative.
struct SteppedSlice : ReplicatedOp {
  static constexpr auto name = "stepped_slice";
  static constexpr bool is_view = true;
  int32_t axis = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// Repeats x along axes of length 1. The shape has as many axes as x.
struct Expand : ReplicatedOp {
  static constexpr auto name = "expand";
  static constexpr bool is_view = true;
  std::vector<int64_t> shape;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// A view of x's memory that starts `offset` elements after x's first element.
struct Strided : ReplicatedOp {
  static constexpr auto name = "strided";
  static constexpr bool is_view = true;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  std::string attributes() const;
};

}  // namespace infer_dist::op
