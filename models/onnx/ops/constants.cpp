// Ops whose results depend only on attributes and shapes.

#include <algorithm>
#include <cmath>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

OnnxResults lower_constant(OnnxCall& call) {
  Graph& graph = call.graph();
  if (call.has("value_int")) return Tensor::integers(graph, {call.integer("value_int")}).reshape({});
  if (call.has("value_ints")) return Tensor::integers(graph, call.integers("value_ints"));
  if (call.has("value_float")) return Tensor::floats(graph, {call.real("value_float")}).reshape({});
  if (call.has("value_floats")) return Tensor::floats(graph, call.reals("value_floats"));
  if (!call.has("value")) throw Error("string and sparse constants are not supported");
  return call.state().widened(Tensor::constant(graph, call.tensor("value")));
}

OnnxResults lower_constant_of_shape(OnnxCall& call) {
  const HostTensor value = call.has("value") ? call.tensor("value") : HostTensor::zeros(DType::float32, {});
  const Tensor element = call.state().widened(Tensor::constant(call.graph(), value)).reshape({});
  return element.expand(call.evaluate(call.input(0)).integers());
}

OnnxResults lower_shape(OnnxCall& call) {
  const Extents shape = call.input(0).shape();
  const auto axes = std::ssize(shape);
  const auto position = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + axes : given, 0, axes);
  };
  const int64_t start = position(call.integer("start", 0));
  const int64_t end = std::max(start, position(call.integer("end", axes)));
  return Tensor::integers(call.graph(), {shape.begin() + start, shape.begin() + end});
}

OnnxResults lower_range(OnnxCall& call) {
  call.ignore("stash_type");
  const DType dtype = call.input(0).dtype();
  const DType wide = is_float(dtype) ? DType::float32 : DType::int64;
  const auto bound = [&](size_t at) { return call.input(at).reshape({}).cast(wide); };
  // A long double holds every int64 exactly.
  const auto number = [&](size_t at) -> long double {
    const Scalar value = call.evaluate(bound(at)).at(0);
    return is_float(dtype) ? static_cast<long double>(value.real()) : static_cast<long double>(value.integer);
  };
  const long double quotient = (number(1) - number(0)) / number(2);
  // With floats the quotient is rounded as they are, so that 0.3 / 0.1 gives three steps and not four.
  const long double steps = std::ceil(is_float(dtype) ? static_cast<float>(quotient) : quotient);
  if (!(steps <= largest_onnx_table) || number(2) == 0)
    throw Error("the range is endless, or has over {} elements", largest_onnx_table);
  return (call.arange(steps > 0 ? static_cast<int64_t>(steps) : 0).cast(wide) * bound(2) + bound(0))
      .cast(dtype);
}

// Each element's column minus its row, for the last two axes of x.
Tensor diagonal_offsets(const OnnxCall& call, const Tensor& x) {
  return call.arange(x.size(-1)) - call.arange(x.size(-2)).unsqueeze(1);
}

OnnxResults lower_eye_like(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor diagonal =
      equal_to(diagonal_offsets(call, x), Tensor::integers(call.graph(), {call.integer("k", 0)}));
  return diagonal.cast(call.has("dtype") ? call.dtype("dtype") : x.dtype()).reshape(x.shape());
}

OnnxResults lower_trilu(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor offsets = diagonal_offsets(call, x);
  const Tensor k = call.optional_input(1) ? call.input(1).reshape({}) : offsets.scalar(0);
  const Tensor kept = call.flag("upper", true) ? combine(Opcode::less_equal, {k, offsets})
                                               : combine(Opcode::less_equal, {offsets, k});
  return where(kept, x, x.scalar(0));
}

}  // namespace

void add_constant_lowerings(OnnxLowerings& table) {
  table["Constant"] = lower_constant;
  table["ConstantOfShape"] = lower_constant_of_shape;
  table["EyeLike"] = lower_eye_like;
  table["Range"] = lower_range;
  table["Shape"] = lower_shape;
  table["Size"] = [](OnnxCall& call) {
    return Tensor::integers(call.graph(), {call.input(0).elements()}).reshape({});
  };
  table["Trilu"] = lower_trilu;
}

}  // namespace infer_dist::models
