#include "core/ops/tensor/pointwise.h"

#include <algorithm>
#include <array>

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist {

const char* name_of(Opcode code) {
  constexpr std::array names = {
      "load",       "constant", "cast",     "negate",  "abs",        "sign",        "floor",     "ceil",
      "round",      "exp",      "log",      "sqrt",    "sin",        "cos",         "tan",       "asin",
      "acos",       "atan",     "sinh",     "cosh",    "tanh",       "asinh",       "acosh",     "atanh",
      "erf",        "sigmoid",  "softplus", "relu",    "silu",       "gelu",        "gelu_tanh", "bit_not",
      "add",        "subtract", "multiply", "divide",  "power",      "min",         "max",       "modulo",
      "remainder",  "bit_and",  "bit_or",   "bit_xor", "shift_left", "shift_right", "equal",     "less",
      "less_equal", "select"};
  static_assert(names.size() == static_cast<size_t>(Opcode::select) + 1);
  return names.at(static_cast<size_t>(code));
}

namespace op {
namespace {

bool opcode_takes(Opcode code, DType dtype) {
  using enum Opcode;
  if (code >= exp && code <= gelu_tanh && code != relu) return is_float(dtype);
  if (code == bit_not || code == shift_left || code == shift_right) return is_integer(dtype);
  if (code >= bit_and && code <= bit_xor) return !is_float(dtype);
  return dtype != DType::boolean || code == cast || code == min || code == max || code >= equal;
}

}  // namespace

Pointwise Pointwise::single(Opcode code, const std::vector<DType>& inputs, DType to) {
  const bool selects = code == Opcode::select;
  const DType dtype = inputs.back();
  if (selects && inputs[0] != DType::boolean)
    throw Error("the condition is {}, not bool", name_of(inputs[0]));
  if (inputs[selects ? 1 : 0] != dtype)
    throw Error("the operands are {} and {}, but must have one type", name_of(inputs[selects ? 1 : 0]),
                name_of(dtype));
  if (!opcode_takes(code, dtype)) throw Error("{} is not defined for {}", name_of(code), name_of(dtype));

  Pointwise pointwise;
  for (size_t input = 0; input < inputs.size(); ++input)
    pointwise.program.push_back({Opcode::load, {static_cast<uint8_t>(input)}, inputs[input]});
  const bool compares = code >= Opcode::equal && !selects;
  pointwise.program.push_back({code,
                               {0, 1, 2},
                               code == Opcode::cast ? to
                               : compares           ? DType::boolean
                                                    : dtype});
  return pointwise;
}

Pointwise::Outputs<OutputType> Pointwise::infer(const Inputs<InputType>& in) const {
  expect(!program.empty() && program.size() <= most_instructions, "the program is empty or too long");
  const std::vector<InputType> inputs = list_operands<InputType>(in);
  for (const Instruction& step : program) {
    if (step.code != Opcode::load) continue;
    const InputType& input = inputs.at(step.operands[0]);
    expect(input && input.dtype == step.dtype && input.shape == in.a.shape,
           "the inputs must have one shape, and the dtypes that the program loads");
  }
  return {TensorType(program.back().dtype, in.a.shape)};
}

ValueId Pointwise::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  std::vector<ValueId> inputs = list_operands<ValueId>(in);
  for (ValueId& input : inputs) input = p.narrowed(input, cut);
  return p.graph().add_node(p.graph().scope(), *this, inputs)[0];
}

std::string Pointwise::attributes() const {
  std::string text;
  for (const Instruction& step : program) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : "; ", name_of(step.code), name_of(step.dtype));
    if (step.code == Opcode::load) text += fmt::format(" {}", step.operands[0]);
    if (step.code == Opcode::constant)
      text += is_float(step.dtype) ? fmt::format(" {}", step.value.real())
                                   : fmt::format(" {}", step.value.integer);
    for (int32_t operand = 0; operand < arity_of(step.code); ++operand)
      text += fmt::format(" ${}", step.operands[operand]);
  }
  return text;
}

bool Pointwise::is_single(Opcode code) const {
  const int32_t arity = arity_of(code);
  if (std::ssize(program) != arity + 1 || program.back().code != code) return false;
  for (int32_t i = 0; i < arity; ++i) {
    if (program[i].code != Opcode::load || program[i].operands[0] != i || program.back().operands[i] != i)
      return false;
  }
  return true;
}

bool Pointwise::is_all_float() const {
  return std::ranges::none_of(program, is_integer, &Instruction::dtype);
}

}  // namespace op
}  // namespace infer_dist
