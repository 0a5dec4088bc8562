#pragma once

#include "core/base/range.h"
#include "core/ir/axis.h"
#include "core/ir/op_rules.h"

// The ops whose output is a view of their input. They need no kernel.

namespace infer_dist::op {

// Keeps the indices `range` of dimension `axis`, which must not be symbolic. The tensor may have any number
// of dimensions.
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

// A sharding constraint. Without tensor parallelism it is the identity. With it, x is gathered if need be,
// and each rank keeps the columns of its local heads.
//
// It serves a QK-norm that spans all heads, as in OLMo. That norm needs whole rows, but shards by heads may
// be uneven and cannot be all-gathered. So the model shards the projection evenly, normalises the gathered
// rows, and then applies Reshard.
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
