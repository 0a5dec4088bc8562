#include "core/ops/tensor/windows.h"

#include <array>

#include "core/ir/extents.h"
#include "core/ir/type_inference.h"

namespace infer_dist::op {
namespace {

Extents windowed_shape(const TensorType& x, const std::vector<WindowAxis>& window) {
  Extents shape = extents_of(x);
  expect(is_float(x.dtype), "x must have a float dtype");
  expect(!window.empty() && window.size() <= 3 && shape.size() == window.size() + 2,
         "x must have a batch, channels, and one to three spatial axes");
  for (size_t axis = 0; axis < window.size(); ++axis) shape[axis + 1] = window[axis].outputs;
  return shape;
}

std::string describe_window(const std::vector<WindowAxis>& window) {
  std::string text;
  for (const WindowAxis& axis : window) {
    text += fmt::format(" (taps={} stride={} dilation={} pads={}+{} outputs={})", axis.taps, axis.stride,
                        axis.dilation, axis.pad_before, axis.pad_after, axis.outputs);
  }
  return text;
}

}  // namespace

Convolution::Outputs<OutputType> Convolution::infer(const Inputs<InputType>& in) const {
  Extents shape = windowed_shape(in.x, window);
  const Extents weight = extents_of(in.weight);
  expect(in.weight.dtype == in.x.dtype && weight.size() == shape.size(),
         "the weight must have the dtype of x, and as many axes");
  expect(groups > 0 && weight[0] % groups == 0 && shape.back() % groups == 0 &&
             weight.back() == shape.back() / groups,
         "the weight's channels and the number of groups must suit the channels of x");
  for (size_t axis = 0; axis < window.size(); ++axis)
    expect(weight[axis + 1] == window[axis].taps, "the weight must have the window's shape");
  shape.back() = weight[0];
  const TensorType y = tensor_type(in.x.dtype, shape);
  expect(!in.bias || in.bias == tensor_type(in.x.dtype, Extents{weight[0]}),
         "the bias must have the dtype of x, and an element for each output channel");
  expect(!in.residual || in.residual == y, "residual must have the dtype and shape of the output");
  return {y};
}

std::string Convolution::attributes() const {
  return fmt::format("groups={}{}{}", groups, describe_window(window), relu ? " relu" : "");
}

std::string Convolution::label(const Inputs<InputType>& in) const {
  return fmt::format("{} {}", name, describe_extents(extents_of(in.weight)));
}

Pool::Outputs<OutputType> Pool::infer(const Inputs<InputType>& in) const {
  return {tensor_type(kind == Kind::argmax ? DType::int64 : in.x.dtype, windowed_shape(in.x, window))};
}

std::string Pool::attributes() const {
  constexpr std::array names = {"max", "argmax", "sum", "mean", "padded_mean"};
  return names.at(static_cast<size_t>(kind)) + describe_window(window);
}

}  // namespace infer_dist::op
