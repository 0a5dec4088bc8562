#pragma once

#include <vector>

#include "core/base/scalar.h"
#include "core/ops/tensor/rules.h"

namespace infer_dist {

// kernels/tensor/arithmetic.h defines what each computes.
enum class Opcode : uint8_t {
  // clang-format off
  load, constant,
  // With one operand.
  cast, negate, abs, sign, floor, ceil, round, exp, log, sqrt, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh,
  asinh, acosh, atanh, erf, sigmoid, softplus, relu, silu, gelu, gelu_tanh, bit_not,
  // With two.
  add, subtract, multiply, divide, power, min, max, modulo, remainder, bit_and, bit_or, bit_xor, shift_left,
  shift_right,
  // With two, and a bool as the result.
  equal, less, less_equal,
  // With three: a bool, and the results for true and for false.
  select,
  // clang-format on
};

constexpr INFER_DIST_HOST_DEVICE_INLINE int32_t arity_of(Opcode code) {
  return code < Opcode::cast ? 0 : code < Opcode::add ? 1 : code < Opcode::select ? 2 : 3;
}

const char* name_of(Opcode code);

// One step of a Pointwise program.
struct Instruction {
  Opcode code = Opcode::load;
  uint8_t operands[3] = {};      // the indices of earlier instructions; for `load`, that of the node's input
  DType dtype = DType::float32;  // of the result
  Scalar value;                  // for `constant`
};

namespace op {

// Runs a short program on each element of inputs that have one shape. The last instruction gives the result.
// Floats are computed in float32, and rounded only by `cast` and at the end.
struct Pointwise : ReplicatedOp {
  static constexpr auto name = "pointwise";
  static constexpr int32_t most_instructions = 24;
  std::vector<Instruction> program;

  static Pointwise copy(DType dtype) { return {{}, {{Opcode::load, {}, dtype, {}}}}; }
  // One instruction, applied to inputs of these dtypes. Throws if they do not suit it. Only `cast` needs
  // `to`.
  static Pointwise single(Opcode code, const std::vector<DType>& inputs, DType to = {});

  template <typename T>
  using Inputs = ManyInputs<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  ValueId narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const;
  std::string attributes() const;

  // Whether the program is what `single` makes of this opcode.
  bool is_single(Opcode code) const;
  // Whether all its values are floats or bools.
  bool is_all_float() const;
};

}  // namespace op
}  // namespace infer_dist
