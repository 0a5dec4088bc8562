// Resize and Upsample. Every mode is separable, so each axis is resampled in turn: an output is a weighted
// sum of a few inputs, whose indices and weights are constants.

#include <algorithm>
#include <cmath>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

struct ResizedAxis {
  int64_t axis = 0;
  double inputs = 0;
  double outputs = 0;
  double scale = 1;
  double crop_begin = 0;  // as shares of the input, for tf_crop_and_resize
  double crop_end = 1;
};

class Resampler {
 public:
  explicit Resampler(OnnxCall& call)
      : call_(call),
        mode_(call.choice("mode", {"nearest", "linear", "cubic"})),
        coordinates_(call.opset() < 11 ? "asymmetric"
                                       : call.choice("coordinate_transformation_mode",
                                                     {"half_pixel", "half_pixel_symmetric",
                                                      "pytorch_half_pixel", "align_corners", "asymmetric",
                                                      "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_(call.real("cubic_coeff_a", -0.75F)),
        extrapolation_(call.real("extrapolation_value", 0)),
        antialias_(call.flag("antialias")),
        excludes_outside_(call.flag("exclude_outside")) {}

  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Tensor resize(const Tensor& x, const std::vector<ResizedAxis>& axes) const {
    if (mode_ != "nearest" && !is_float(x.dtype()) && size_of(x.dtype()) > 2)
      throw Error("integers of more than 16 bits can only be resized with the mode nearest");
    Tensor y = mode_ == "nearest" ? x : x.cast(DType::float32);
    Tensor inside = Tensor::filled(x.graph(), DType::boolean, {}, 1);
    for (const ResizedAxis& axis : axes) {
      if (axis.outputs == axis.inputs && axis.scale == 1 && axis.crop_begin == 0 && axis.crop_end == 1)
        continue;
      if (axis.inputs == 0 || !(axis.outputs >= 0 && axis.outputs * 2 * reach(axis) <= largest_onnx_table))
        throw Error("an axis of {} cannot be resized to {}", axis.inputs, axis.outputs);
      std::vector<double> sources(static_cast<size_t>(axis.outputs));
      Extents is_inside;
      for (size_t at = 0; at < sources.size(); ++at) {
        const double source = source_of(static_cast<double>(at), axis);
        is_inside.push_back(source >= 0 && source <= axis.inputs - 1 ? 1 : 0);
        sources[at] = std::isfinite(source) ? std::clamp(source, -1.0, axis.inputs) : 0;
      }
      y = mode_ == "nearest" ? nearest(y, axis, sources) : interpolate(y, axis, sources);
      inside = combine(Opcode::bit_and,
                       {inside, along(y, axis, Tensor::integers(x.graph(), is_inside).cast(DType::boolean))});
    }
    if (crops()) y = where(inside, y, y.scalar(extrapolation_));
    return (y.dtype() != x.dtype() && !is_float(x.dtype()) ? rounded_to(y, x.dtype()) : y).cast(x.dtype());
  }

 private:
  // The coordinate in the input that an output's index stands for.
  double source_of(double index, const ResizedAxis& axis) const {
    const double exact_outputs = axis.scale * axis.inputs;
    const double centred = (index + 0.5) / axis.scale - 0.5;
    const double last = axis.inputs - 1;
    if (coordinates_ == "half_pixel") return centred;
    if (coordinates_ == "half_pixel_symmetric")
      return centred + axis.inputs / 2 * (1 - axis.outputs / exact_outputs);
    if (coordinates_ == "pytorch_half_pixel") return axis.outputs > 1 ? centred : 0;
    if (coordinates_ == "asymmetric") return index / axis.scale;
    if (coordinates_ == "tf_half_pixel_for_nn") return centred + 0.5;
    if (axis.outputs <= 1) return crops() ? (axis.crop_begin + axis.crop_end) / 2 * last : 0;
    return axis.crop_begin * last + index * (axis.crop_end - axis.crop_begin) * last / (axis.outputs - 1);
  }

  static Tensor along(const Tensor& x, const ResizedAxis& axis, const Tensor& vector) {
    return vector.reshape(with_extent(Extents(x.axes(), 1), axis.axis, vector.elements()));
  }
  static int64_t clamped(double index, const ResizedAxis& axis) {
    return static_cast<int64_t>(std::clamp(index, 0.0, axis.inputs - 1));
  }

  // A cubic may overshoot, so the result saturates.
  static Tensor rounded_to(const Tensor& y, DType dtype) {
    const bool is_signed = wrap_integer(-1, dtype) < 0 && dtype != DType::uint64;
    const double limit = std::ldexp(1, static_cast<int>(8 * size_of(dtype)) - (is_signed ? 1 : 0));
    const Tensor low = combine(Opcode::max, {y.map(Opcode::round), y.scalar(is_signed ? -limit : 0)});
    return combine(Opcode::min, {low, y.scalar(std::nextafter(static_cast<float>(limit), 0.F))});
  }

  Tensor nearest(const Tensor& x, const ResizedAxis& axis, const std::vector<double>& sources) const {
    // Opset 10 rounds down when it enlarges, and up when it shrinks.
    const std::string rounding = call_.opset() >= 11 ? rounding_ : axis.scale < 1 ? "ceil" : "floor";
    Extents indices;
    for (const double source : sources) {
      // A scale such as 0.8 is a float, so the source is no more exact than that.
      const double shifted = static_cast<float>(source) + (rounding == "round_prefer_ceil"    ? 0.5
                                                           : rounding == "round_prefer_floor" ? -0.5
                                                                                              : 0);
      // A source that is whole but for rounding errors must not move to its neighbour.
      const bool goes_up = rounding == "ceil" || rounding == "round_prefer_floor";
      indices.push_back(clamped(goes_up ? std::ceil(shifted - 1e-9) : std::floor(shifted + 1e-9), axis));
    }
    return x.take(axis.axis, Tensor::integers(x.graph(), indices));
  }

  // Antialiasing widens the filter by the factor that the axis shrinks by.
  double stretch(const ResizedAxis& axis) const {
    return antialias_ && mode_ != "nearest" ? 1 / std::min(axis.scale, 1.0) : 1;
  }
  double reach(const ResizedAxis& axis) const {
    return std::ceil((mode_ == "cubic" ? 2 : 1) * stretch(axis));
  }

  // The triangle, or Keys' cubic.
  double filter(double distance) const {
    const double d = std::abs(distance);
    if (mode_ == "linear") return std::max(1 - d, 0.0);
    if (d <= 1) return ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1;
    return d < 2 ? cubic_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  Tensor interpolate(const Tensor& x, const ResizedAxis& axis, const std::vector<double>& sources) const {
    if (sources.empty()) return x.slice(axis.axis, {0, 0});
    const auto taps = static_cast<size_t>(2 * reach(axis));
    constexpr size_t most_taps = 4096;
    if (taps > most_taps) throw Error("antialiasing by a factor of {} is not supported", stretch(axis));
    std::vector<Extents> indices(taps);
    std::vector<std::vector<float>> weights(taps);
    for (const double source : sources) {
      double total = 0;
      for (size_t tap = 0; tap < taps; ++tap) {
        const double index = std::floor(source) - reach(axis) + 1 + static_cast<double>(tap);
        const bool is_excluded = excludes_outside_ && (index < 0 || index >= axis.inputs);
        indices[tap].push_back(clamped(index, axis));
        total += weights[tap].emplace_back(is_excluded ? 0 : filter((index - source) / stretch(axis)));
      }
      for (std::vector<float>& weight : weights) weight.back() = static_cast<float>(weight.back() / total);
    }
    Tensor sum;
    for (size_t tap = 0; tap < taps; ++tap) {
      const Tensor term = x.take(axis.axis, Tensor::integers(x.graph(), indices[tap])) *
                          along(x, axis, Tensor::floats(x.graph(), weights[tap]));
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  OnnxCall& call_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_;
  double extrapolation_;
  bool antialias_;
  bool excludes_outside_;
};

void apply_sizes(OnnxCall& call, const Extents& sizes, std::vector<ResizedAxis>& axes) {
  const std::string policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  for (size_t at = 0; at < axes.size(); ++at) {
    axes[at].outputs = static_cast<double>(sizes[at]);
    axes[at].scale = axes[at].outputs == axes[at].inputs ? 1 : axes[at].outputs / axes[at].inputs;
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto [smallest, largest] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
  for (ResizedAxis& axis : axes) {
    axis.scale = policy == "not_larger" ? smallest.scale : largest.scale;
    axis.outputs = std::floor(axis.scale * axis.inputs + 0.5);
  }
}

OnnxResults lower_resize(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Resampler resampler(call);
  std::vector<ResizedAxis> axes;
  for (const int64_t axis : call.integers("axes", all_axes(x.axes())))
    axes.push_back({x.axis(axis), static_cast<double>(x.size(axis))});
  // Exporters give an empty tensor for an input that they leave out.
  const auto given = [&](size_t at) {
    const Tensor input = call.optional_input(at);
    return input && input.elements() > 0 ? call.evaluate(input) : HostTensor::zeros(DType::float32, {0});
  };
  const std::vector<float> scales =
      call.has("scales") ? call.reals("scales") : given(call.opset() < 11 ? 1 : 2).floats();
  const Extents sizes = given(3).integers();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    throw Error("it needs either a scale or a size for each of its {} axes", axes.size());
  if (scales.empty()) apply_sizes(call, sizes, axes);
  call.ignore("keep_aspect_ratio_policy");
  for (size_t at = 0; at < scales.size(); ++at) {
    if (!(scales[at] > 0)) throw Error("a scale is {}", scales[at]);
    axes[at].scale = scales[at];
    axes[at].outputs = std::floor(static_cast<float>(axes[at].inputs) * scales[at]);
  }
  call.optional_input(1);
  if (resampler.crops()) {
    const std::vector<float> region = given(1).floats();
    if (region.size() != 2 * axes.size()) throw Error("its roi must have a start and an end for each axis");
    for (size_t at = 0; at < axes.size(); ++at) {
      axes[at].crop_begin = region[at];
      axes[at].crop_end = region[axes.size() + at];
    }
  }
  return resampler.resize(x, axes);
}

}  // namespace

void add_resize_lowerings(OnnxLowerings& table) {
  table["Resize"] = lower_resize;
  table["Upsample"] = lower_resize;
}

}  // namespace infer_dist::models
