// Arithmetic, comparisons, logic and activations.

#include <cmath>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

Tensor at_least(const Tensor& x, double lowest) { return combine(Opcode::max, {x, x.scalar(lowest)}); }
Tensor at_most(const Tensor& x, double highest) { return combine(Opcode::min, {x, x.scalar(highest)}); }
Tensor is_negative(const Tensor& x) { return less_than(x, x.scalar(0)); }
Tensor exponential_linear(const Tensor& x, double alpha) {
  return where(is_negative(x), (x.map(Opcode::exp) + -1) * alpha, x);
}
Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) {
  return at_least(at_most(x * alpha + beta, 1), 0);
}

OnnxResults lower_power(OnnxCall& call) {
  const Tensor base = call.input(0);
  const Tensor exponent = call.input(1);
  if (exponent.is_foldable() && exponent.elements() == 1 && exponent.axes() <= base.axes()) {
    const float value = call.evaluate(exponent).floats()[0];
    if (value == 2) return base * base;
    if (value == 3) return base * base * base;
  }
  const auto power_in = [&](DType dtype) {
    return combine(Opcode::power, {base.cast(dtype), exponent.cast(dtype)}).cast(base.dtype());
  };
  if (is_float(base.dtype())) return power_in(DType::float32);
  if (!is_float(exponent.dtype())) return power_in(base.dtype());
  // float32 would round the large powers of an integer.
  const Tensor is_natural = equal_to(exponent.map(Opcode::abs).map(Opcode::floor), exponent);
  return where(is_natural, power_in(base.dtype()), power_in(DType::float32));
}

OnnxResults lower_clip(OnnxCall& call) {
  Tensor x = call.input(0);
  // A bound that is left out is the type's largest finite value, which clips an infinity.
  const auto bound = [&](const char* name, size_t at, double sign) {
    const Tensor given = call.has(name) ? x.scalar(call.real(name)) : call.optional_input(at);
    if (given || !is_float(x.dtype())) return given;
    return x.scalar(sign * (x.dtype() == DType::float16    ? 0x1.ffcp15
                            : x.dtype() == DType::bfloat16 ? 0x1.fep127
                                                           : 0x1.fffffep127));
  };
  const Tensor lowest = bound("min", 1, -1);
  const Tensor highest = bound("max", 2, 1);
  if (lowest) x = combine(Opcode::max, {x, lowest});
  return highest ? combine(Opcode::min, {x, highest}) : x;
}

OnnxResults lower_is_inf(OnnxCall& call) {
  const Tensor x = call.input(0);
  // NaN equals nothing, and so stands for a sign that is not wanted.
  return combine(Opcode::bit_or,
                 {equal_to(x, x.scalar(call.flag("detect_positive", true) ? INFINITY : NAN)),
                  equal_to(x, x.scalar(call.flag("detect_negative", true) ? -INFINITY : NAN))});
}

OnnxResults lower_dropout(OnnxCall& call) {
  const Tensor x = call.input(0);
  call.ignore("ratio");
  call.ignore("seed");
  const Tensor ratio = call.optional_input(1);
  const Tensor training = call.optional_input(2);
  if (training && call.evaluate_integer(training) != 0 &&
      (!ratio || call.evaluate(ratio).floats() != std::vector{0.F}))
    throw Error("dropout in training mode is not supported");
  return {x, Tensor::filled(call.graph(), call.opset() < 10 ? x.dtype() : DType::boolean, x.shape(), 1)};
}

Tensor lower_cast(OnnxCall& call, DType to) {
  // These two concern only the 8-bit floats.
  call.ignore("saturate");
  call.ignore("round_mode");
  return call.input(0).cast(to);
}

Tensor fold_inputs(OnnxCall& call, Opcode code) {
  Tensor result;
  for (const Tensor& input : call.all_inputs()) result = result ? combine(code, {result, input}) : input;
  return result;
}

void add_single_opcodes(OnnxLowerings& table) {
  using enum Opcode;
  const std::map<std::string, Opcode> codes = {{"Abs", abs},
                                               {"Acos", acos},
                                               {"Acosh", acosh},
                                               {"Add", add},
                                               {"And", bit_and},
                                               {"Asin", asin},
                                               {"Asinh", asinh},
                                               {"Atan", atan},
                                               {"Atanh", atanh},
                                               {"BitwiseAnd", bit_and},
                                               {"BitwiseNot", bit_not},
                                               {"BitwiseOr", bit_or},
                                               {"BitwiseXor", bit_xor},
                                               {"Ceil", ceil},
                                               {"Cos", cos},
                                               {"Cosh", cosh},
                                               {"Div", divide},
                                               {"Equal", equal},
                                               {"Erf", erf},
                                               {"Exp", exp},
                                               {"Floor", floor},
                                               {"Less", less},
                                               {"LessOrEqual", less_equal},
                                               {"Log", log},
                                               {"Mul", multiply},
                                               {"Neg", negate},
                                               {"Or", bit_or},
                                               {"Relu", relu},
                                               {"Round", round},
                                               {"Sigmoid", sigmoid},
                                               {"Sign", sign},
                                               {"Silu", silu},
                                               {"Sin", sin},
                                               {"Sinh", sinh},
                                               {"Softplus", softplus},
                                               {"Sqrt", sqrt},
                                               {"Sub", subtract},
                                               {"Tan", tan},
                                               {"Tanh", tanh},
                                               {"Where", select},
                                               {"Xor", bit_xor}};
  for (const auto& entry : codes) {
    table[entry.first] = [code = entry.second](OnnxCall& call) {
      std::vector<Tensor> operands;
      while (std::ssize(operands) < arity_of(code)) operands.push_back(call.input(operands.size()));
      return combine(code, operands);
    };
  }
}

void add_activations(OnnxLowerings& table) {
  // Adds an op of one input, x.
  const auto add = [&](const char* name, Tensor (*lower)(OnnxCall&, const Tensor&)) {
    table[name] = [lower](OnnxCall& call) { return lower(call, call.input(0)); };
  };
  add("Celu", [](OnnxCall& call, const Tensor& x) {
    const double alpha = call.real("alpha", 1);
    return at_least(x, 0) + at_most(((x * (1 / alpha)).map(Opcode::exp) + -1) * alpha, 0);
  });
  add("Elu", [](OnnxCall& call, const Tensor& x) { return exponential_linear(x, call.real("alpha", 1)); });
  add("Gelu", [](OnnxCall& call, const Tensor& x) {
    return x.map(call.choice("approximate", {"none", "tanh"}) == "tanh" ? Opcode::gelu_tanh : Opcode::gelu);
  });
  add("HardSigmoid", [](OnnxCall& call, const Tensor& x) {
    return hard_sigmoid(x, call.real("alpha", 0.2F), call.real("beta", 0.5F));
  });
  add("HardSwish", [](OnnxCall&, const Tensor& x) { return x * hard_sigmoid(x, 1. / 6, 0.5); });
  add("LeakyRelu", [](OnnxCall& call, const Tensor& x) {
    return where(is_negative(x), x * call.real("alpha", 0.01F), x);
  });
  add("Mish", [](OnnxCall&, const Tensor& x) { return x * x.map(Opcode::softplus).map(Opcode::tanh); });
  add("PRelu", [](OnnxCall& call, const Tensor& x) { return where(is_negative(x), x * call.input(1), x); });
  add("Selu", [](OnnxCall& call, const Tensor& x) {
    return exponential_linear(x, call.real("alpha", 1.67326319F)) * call.real("gamma", 1.05070102F);
  });
  add("Shrink", [](OnnxCall& call, const Tensor& x) {
    const Tensor wide = x.cast(DType::float32);
    const double bias = call.real("bias", 0);
    const double limit = call.real("lambd", 0.5F);
    const Tensor upper = where(less_than(wide.scalar(limit), wide), wide + -bias, wide.scalar(0));
    return where(less_than(wide, wide.scalar(-limit)), wide + bias, upper).cast(x.dtype());
  });
  add("Softsign", [](OnnxCall&, const Tensor& x) { return x / (x.map(Opcode::abs) + 1); });
  add("Swish",
      [](OnnxCall& call, const Tensor& x) { return x * (x * call.real("alpha", 1)).map(Opcode::sigmoid); });
  add("ThresholdedRelu", [](OnnxCall& call, const Tensor& x) {
    return where(less_than(x.scalar(call.real("alpha", 1)), x), x, x.scalar(0));
  });
}

}  // namespace

void add_elementwise_lowerings(OnnxLowerings& table) {
  add_single_opcodes(table);
  add_activations(table);
  table["BitShift"] = [](OnnxCall& call) {
    const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return combine(left ? Opcode::shift_left : Opcode::shift_right, {call.input(0), call.input(1)});
  };
  table["Cast"] = [](OnnxCall& call) { return lower_cast(call, call.dtype("to")); };
  table["CastLike"] = [](OnnxCall& call) { return lower_cast(call, call.input(1).dtype()); };
  table["Clip"] = lower_clip;
  table["Dropout"] = lower_dropout;
  table["Greater"] = [](OnnxCall& call) { return less_than(call.input(1), call.input(0)); };
  table["GreaterOrEqual"] = [](OnnxCall& call) {
    return combine(Opcode::less_equal, {call.input(1), call.input(0)});
  };
  table["Identity"] = [](OnnxCall& call) { return call.input(0); };
  table["IsInf"] = lower_is_inf;
  table["IsNaN"] = [](OnnxCall& call) { return logical_not(equal_to(call.input(0), call.input(0))); };
  table["Max"] = [](OnnxCall& call) { return fold_inputs(call, Opcode::max); };
  table["Mean"] = [](OnnxCall& call) {
    const Tensor sum = fold_inputs(call, Opcode::add);
    return sum / sum.scalar(static_cast<double>(call.all_inputs().size()));
  };
  table["Min"] = [](OnnxCall& call) { return fold_inputs(call, Opcode::min); };
  table["Mod"] = [](OnnxCall& call) {
    return combine(call.flag("fmod") ? Opcode::remainder : Opcode::modulo, {call.input(0), call.input(1)});
  };
  table["Not"] = [](OnnxCall& call) { return logical_not(call.input(0)); };
  table["Pow"] = lower_power;
  table["Reciprocal"] = [](OnnxCall& call) { return call.input(0).scalar(1) / call.input(0); };
  table["Sum"] = [](OnnxCall& call) { return fold_inputs(call, Opcode::add); };
}

}  // namespace infer_dist::models
