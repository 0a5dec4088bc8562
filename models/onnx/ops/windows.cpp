// Convolutions and pools. ONNX puts the channels second, and our ops put them last.

#include "core/ops/tensor/windows.h"

#include <algorithm>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

Extents spatial_shape(const Tensor& x) {
  const Extents shape = x.shape();
  if (shape.size() < 3 || shape.size() > 5)
    throw Error("{} does not have one to three spatial axes", describe(x.type()));
  return {shape.begin() + 2, shape.end()};
}

// An attribute with `count` integers, of which none is below `least`. That is also their default.
Extents window_attribute(OnnxCall& call, const char* name, size_t count, int64_t least) {
  constexpr int64_t most = 1 << 20;
  Extents values = call.integers(name, Extents(count, least));
  if (values.size() != count || std::ranges::min(values) < least || std::ranges::max(values) > most)
    throw Error("its attribute {} is {}, but must be {} integers from {} to {}", name,
                describe_extents(values), count, least, most);
  return values;
}

int64_t window_span(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

// The window as its attributes give it, with the outputs still unknown.
std::vector<WindowAxis> read_window(OnnxCall& call, const Extents& taps) {
  const size_t axes = taps.size();
  if (call.has("kernel_shape") && window_attribute(call, "kernel_shape", axes, 1) != taps)
    throw Error("kernel_shape is not the weight's shape");
  if (count_elements(taps) == 0) throw Error("its kernel is empty");
  const Extents strides = window_attribute(call, "strides", axes, 1);
  const Extents dilations = window_attribute(call, "dilations", axes, 1);
  const Extents pads = window_attribute(call, "pads", 2 * axes, 0);
  std::vector<WindowAxis> window(axes);
  for (size_t axis = 0; axis < axes; ++axis)
    window[axis] = {taps[axis], strides[axis], dilations[axis], pads[axis], pads[axes + axis]};
  return window;
}

std::string read_auto_pad(OnnxCall& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// An odd pad goes to the end under SAME_UPPER, and otherwise to the beginning.
void share_padding(WindowAxis& axis, int64_t total, const std::string& auto_pad) {
  axis.pad_before = (std::max<int64_t>(total, 0) + (auto_pad == "SAME_UPPER" ? 0 : 1)) / 2;
  axis.pad_after = total - axis.pad_before;
}

void count_outputs(WindowAxis& axis, int64_t length, bool rounds_up) {
  const int64_t room =
      length + axis.pad_before + axis.pad_after - window_span(axis) + (rounds_up ? axis.stride - 1 : 0);
  if (room < 0) throw Error("its kernel is larger than its padded input");
  axis.outputs = room / axis.stride + 1;
  // A window must not begin in the padding at the end.
  if (rounds_up && (axis.outputs - 1) * axis.stride >= length + axis.pad_before) --axis.outputs;
}

std::vector<WindowAxis> sliding_window(OnnxCall& call, const Tensor& x, const Extents& taps, bool rounds_up) {
  const Extents lengths = spatial_shape(x);
  if (taps.size() != lengths.size()) throw Error("its kernel does not have the input's spatial axes");
  const std::string auto_pad = read_auto_pad(call);
  std::vector<WindowAxis> window = read_window(call, taps);
  for (size_t at = 0; at < window.size(); ++at) {
    WindowAxis& axis = window[at];
    const int64_t covered = (ceil_div(lengths[at], axis.stride) - 1) * axis.stride + window_span(axis);
    if (auto_pad != "NOTSET")
      share_padding(axis, auto_pad == "VALID" ? 0 : std::max<int64_t>(covered - lengths[at], 0), auto_pad);
    count_outputs(axis, lengths[at], rounds_up && auto_pad == "NOTSET");
  }
  return window;
}

OnnxResults lower_convolution(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor weight = call.input(1);
  const op::Convolution convolution{.window = sliding_window(call, x, spatial_shape(weight), false),
                                    .groups = call.integer("group", 1)};
  return apply_op(convolution, {x.move_axis(1, -1), weight.move_axis(1, -1), call.optional_input(2)})
      .move_axis(-1, 1);
}

// Puts `stride - 1` zeros between neighbouring elements of an axis.
Tensor spread_out(const Tensor& x, int64_t axis, int64_t stride) {
  const int64_t length = x.size(axis);
  const Tensor spread = x.unsqueeze(axis + 1).pad(axis + 1, 0, stride - 1, x.scalar(0));
  return spread.reshape(with_extent(x.shape(), axis, length * stride))
      .slice(axis, {0, (length - 1) * stride + 1});
}

// A transposed convolution is an ordinary one over the spread-out input, with the kernel mirrored.
OnnxResults lower_transposed_convolution(OnnxCall& call) {
  const Extents lengths = spatial_shape(call.input(0));
  const Extents taps = spatial_shape(call.input(1));
  const int64_t groups = call.integer("group", 1);
  const int64_t inputs = call.input(1).size(0);
  if (taps.size() != lengths.size() || groups < 1 || inputs % groups != 0)
    throw Error("its weight does not suit its input and groups");
  const int64_t outputs = call.input(1).size(1);
  Extents shape = taps;
  shape.insert(shape.begin(), count_elements(Extents{groups, outputs}));
  shape.push_back(inputs / groups);
  Tensor weight = call.input(1)
                      .reshape({groups, inputs / groups, outputs, count_elements(taps)})
                      .flip(3)
                      .move_axis(1, -1)
                      .reshape(shape);

  const std::string auto_pad = read_auto_pad(call);
  const Extents extra = window_attribute(call, "output_padding", lengths.size(), 0);
  const Extents wanted = window_attribute(call, "output_shape", lengths.size(), 0);
  std::vector<WindowAxis> window = read_window(call, taps);
  Tensor x = call.input(0).move_axis(1, -1);
  for (int64_t at = 0; at < std::ssize(window); ++at) {
    WindowAxis& axis = window[at];
    const int64_t whole = (lengths[at] - 1) * axis.stride + window_span(axis) + extra[at];
    if (call.has("output_shape") || auto_pad.starts_with("SAME"))
      share_padding(axis, whole - (call.has("output_shape") ? wanted[at] : lengths[at] * axis.stride),
                    auto_pad);
    const int64_t before = window_span(axis) - 1 - axis.pad_before;
    const int64_t after = window_span(axis) - 1 - axis.pad_after + extra[at];
    // The two ends get equal padding, which every cuDNN kernel supports. The rest is added to x, or cut off
    // it.
    const int64_t common = std::max<int64_t>(std::min(before, after), 0);
    x = spread_out(x, at + 1, axis.stride).pad(at + 1, before - common, after - common, x.scalar(0));
    axis = {.taps = axis.taps, .dilation = axis.dilation, .pad_before = common, .pad_after = common};
    count_outputs(axis, x.size(at + 1), false);
  }
  return apply_op(op::Convolution{.window = window, .groups = groups}, {x, weight, call.optional_input(2)})
      .move_axis(-1, 1);
}

Tensor pool_channels_first(OnnxCall& call, const Tensor& x, op::Pool::Kind kind) {
  const op::Pool pool{
      .kind = kind, .window = sliding_window(call, x, call.integers("kernel_shape"), call.flag("ceil_mode"))};
  for (int64_t at = 0; at < std::ssize(pool.window) && kind == op::Pool::Kind::padded_mean; ++at) {
    const WindowAxis& axis = pool.window[at];
    const int64_t covered = (axis.outputs - 1) * axis.stride + window_span(axis);
    if (axis.dilation > 1 && covered > x.size(at + 2) + axis.pad_before + axis.pad_after)
      throw Error("runtimes disagree on count_include_pad where a dilated window reaches past the padding");
  }
  return apply_op(pool, {x.move_axis(1, -1)}).move_axis(-1, 1);
}

OnnxResults lower_max_pool(OnnxCall& call) {
  const Tensor given = call.input(0);
  if (!is_float(given.dtype()) && size_of(given.dtype()) > 1)
    throw Error("it takes only floats and 8-bit integers");
  const Tensor x = is_float(given.dtype()) ? given : given.cast(DType::float32);
  const Tensor y = pool_channels_first(call, x, op::Pool::Kind::max).cast(given.dtype());
  const bool is_column_major = call.flag("storage_order");
  if (!call.wants_output(1)) return y;

  // ONNX counts through the whole tensor, with the spatial axes in either order.
  Tensor positions = pool_channels_first(call, x, op::Pool::Kind::argmax);
  Extents lengths = spatial_shape(x);
  const int64_t pixels = count_elements(lengths);
  if (is_column_major) {
    Extents order = all_axes(std::ssize(lengths));
    std::ranges::reverse(order);
    positions = call.arange(pixels)
                    .reshape(permuted(lengths, order))
                    .transpose(order)
                    .reshape({pixels})
                    .take(0, positions);
  }
  Extents images(x.axes(), 1);
  images[0] = x.size(0);
  images[1] = x.size(1);
  return {y, positions + call.arange(count_elements(images)).reshape(images) * static_cast<double>(pixels)};
}

// The p-norm, given a function that sums what is to be pooled.
template <typename Sum>
Tensor lp_pool(OnnxCall& call, const Sum& sum) {
  const Tensor x = call.input(0).cast(DType::float32);
  const auto order = static_cast<double>(call.integer("p", 2));
  const Tensor powers = combine(Opcode::power, {x.map(Opcode::abs), x.scalar(order)});
  return combine(Opcode::power, {sum(powers), x.scalar(1 / order)}).cast(call.input(0).dtype());
}

Tensor pool_globally(const Tensor& x, ReduceKind kind) {
  Extents axes = all_axes(x.axes());
  axes.erase(axes.begin(), axes.begin() + x.axis(1) + 1);
  return x.reduce(kind, axes);
}

}  // namespace

void add_window_lowerings(OnnxLowerings& table) {
  using Kind = op::Pool::Kind;
  table["AveragePool"] = [](OnnxCall& call) {
    return pool_channels_first(call, call.input(0),
                               call.flag("count_include_pad") ? Kind::padded_mean : Kind::mean);
  };
  table["Conv"] = lower_convolution;
  table["ConvTranspose"] = lower_transposed_convolution;
  table["GlobalAveragePool"] = [](OnnxCall& call) { return pool_globally(call.input(0), ReduceKind::mean); };
  table["GlobalLpPool"] = [](OnnxCall& call) {
    return lp_pool(call, [](const Tensor& x) { return pool_globally(x, ReduceKind::sum); });
  };
  table["GlobalMaxPool"] = [](OnnxCall& call) { return pool_globally(call.input(0), ReduceKind::max); };
  table["LpPool"] = [](OnnxCall& call) {
    return lp_pool(call, [&](const Tensor& x) { return pool_channels_first(call, x, Kind::sum); });
  };
  table["MaxPool"] = lower_max_pool;
}

}  // namespace infer_dist::models
