#pragma once

#include "core/ir/op_rules.h"
#include "core/ops/activation_function.h"

// Elementwise ops on float matrices of one shape.

namespace infer_dist::op {

// a + b
struct Add {
  static constexpr auto name = "add";

  template <typename T>
  struct Inputs {
    T a;
    T b;
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// a * b
struct Multiply {
  static constexpr auto name = "multiply";

  template <typename T>
  using Inputs = Add::Inputs<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// factor * x
struct Scale {
  static constexpr auto name = "scale";
  float factor = 1;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// cap * tanh(x / cap)
struct SoftCap {
  static constexpr auto name = "soft_cap";
  float cap = 1;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// function(x), or function(x) * up as in SwiGLU
struct Activation {
  static constexpr auto name = "activation";
  ActivationFunction function = ActivationFunction::silu;

  template <typename T>
  struct Inputs {
    T x;
    T up;  // optional
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

}  // namespace infer_dist::op
