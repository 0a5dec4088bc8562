#pragma once

#include "core/ops/tensor/pointwise.h"

// Ops that move elements. In Gather and Scatter a negative index counts from the end. An index that is out of
// range reads zero and writes nothing; the importer adds the check that reports it.

namespace infer_dist::op {

struct Concat : ReplicatedOp {
  static constexpr auto name = "concat";
  int32_t axis = 0;

  template <typename T>
  using Inputs = ManyInputs<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

// y[i, j, k] = x[i, indices[i, j, k], k], for axis 1.
struct Gather : ReplicatedOp {
  static constexpr auto name = "gather";
  int32_t axis = 0;

  template <typename T>
  struct Inputs {
    T x;
    T indices;  // like x, but of any length along the axis
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  std::string attributes() const;
};

// y = x, and then y[i, indices[i, j, k], k] = updates[i, j, k], for axis 1.
struct Scatter : ReplicatedOp {
  static constexpr auto name = "scatter";
  int32_t axis = 0;
  Opcode combine =
      Opcode::load;       // a binary opcode that joins the old element and the update; `load` replaces it
  bool in_place = false;  // y is x itself, as for a KV cache

  template <typename T>
  struct Inputs {
    T x;
    T indices;  // no longer than x along the other axes
    T updates;  // of the indices' shape
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;
};

}  // namespace infer_dist::op
