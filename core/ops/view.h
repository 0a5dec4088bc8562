#pragma once

#include "core/base/range.h"
#include "core/ir/axis.h"
#include "core/ir/op_rules.h"

// The ops whose output is a view of their input. They need no kernel.

namespace infer_dist::op {

// A range of one constant dimension, in a tensor of any rank.
struct Slice {
  static constexpr auto name = "slice";
  static constexpr bool is_view = true;
  int32_t axis = 0;
  Range range;

  static Slice columns(Range kept) { return {1, kept}; }

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// A sharding constraint: x itself, but with its columns sharded by heads from here on. It lets a norm span
// all heads: shard the projection by features, so that it can be gathered, normalise the whole row, and
// reshard.
struct Reshard {
  static constexpr auto name = "reshard";
  static constexpr bool is_view = true;
  Axis axis;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

}  // namespace infer_dist::op
