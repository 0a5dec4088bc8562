#include <algorithm>
#include <array>
#include <cmath>

#include "core/ops/tensor/views.h"
#include "core/ops/tensor/windows.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

constexpr float default_norm_epsilon = 1e-5F;

Tensor as_float32(const Tensor& x) { return x.cast(DType::float32); }

// A vector with an element for each channel, shaped to broadcast over [N, C, spatial...].
Tensor per_channel(const Tensor& vector, const Tensor& x) {
  const int64_t channels = x.size(1);
  return vector.reshape(with_extent(Extents(x.axes() - 1, 1), 0, channels));
}

// Normalises over all axes from `axis` on. Our kernels compute in float32, whatever `stash_type` asks for.
Tensor normalize_from(OnnxCall& call, const Tensor& x, int32_t axis, bool centred) {
  call.ignore("stash_type");
  const op::Normalize norm{.centred = centred, .epsilon = call.real("epsilon", default_norm_epsilon)};
  return apply_op(norm, {axis + 1 == x.axes() ? x : x.matrix(axis)}).reshape(x.shape());
}

Tensor variance_around(const Tensor& x, const Tensor& mean, const Extents& axes) {
  const Tensor deviation = x - mean;
  return (deviation * deviation).reduce(ReduceKind::mean, axes);
}

OnnxResults lower_layer_norm(OnnxCall& call) {
  const Tensor x = call.input(0);
  const int32_t axis = x.axis(call.integer("axis", -1));
  Tensor y = normalize_from(call, x, axis, true) * call.input(1);
  if (const Tensor bias = call.optional_input(2)) y = y + bias;
  if (call.output_count() == 1) return y;
  Extents axes = all_axes(x.axes());
  axes.erase(axes.begin(), axes.begin() + axis);
  const Tensor mean = as_float32(x).reduce(ReduceKind::mean, axes);
  const Tensor variance =
      variance_around(as_float32(x), mean, axes) + call.real("epsilon", default_norm_epsilon);
  const DType stashed = call.has("stash_type") ? call.dtype("stash_type") : DType::float32;
  return {y, mean.cast(stashed), (mean.scalar(1) / variance.map(Opcode::sqrt)).cast(stashed)};
}

OnnxResults lower_rms_norm(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor weight = call.input(1);
  return normalize_from(call, x, x.axis(call.integer("axis", -1)), false).cast(weight.dtype()) * weight;
}

// In opset 18, GroupNormalization has a scale and a bias for each group, not for each channel.
Tensor lower_group_norm(OnnxCall& call, int64_t groups, bool weighs_groups) {
  const Tensor x = call.input(0);
  if (groups < 1 || x.size(1) % groups != 0)
    throw Error("{} channels cannot form {} groups", x.size(1), groups);
  const Tensor rows = x.reshape({x.size(0), groups, x.matrix(1).size(1) / groups});
  const Tensor y = normalize_from(call, rows, 2, true);
  if (weighs_groups)
    return (y * per_channel(call.input(1), y) + per_channel(call.input(2), y)).reshape(x.shape());
  return y.reshape(x.shape()) * per_channel(call.input(1), x) + per_channel(call.input(2), x);
}

// Whether x * scale + shift may be computed in x's own type, where it can be folded into a convolution. Its
// two terms cancel, so 16 bits would lose the result, unless the convolution's output was rounded as
// coarsely.
bool folds_into_convolution(const OnnxCall& call, const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const auto transpose = x.graph().match_producer<op::Transpose>(x.id());
  if (!transpose || !x.graph().match_producer<op::Convolution>(transpose->in.x)) return false;
  return std::ranges::all_of(std::array{scale, shift}, [&](const Tensor& term) {
    return term.is_foldable() && std::ranges::all_of(call.evaluate(term.cast(x.dtype())).floats(),
                                                     [](float value) { return std::isfinite(value); });
  });
}

OnnxResults lower_batch_norm(OnnxCall& call) {
  const Tensor x = call.input(0);
  if (!call.flag("spatial", true)) throw Error("spatial=0 is not supported");
  const auto statistic = [&](size_t at) { return per_channel(as_float32(call.input(at)), x); };
  const double momentum = call.real("momentum", 0.9F);
  Tensor mean = statistic(3);
  Tensor variance = statistic(4);
  std::vector<Tensor> results(1);
  if (call.flag("training_mode")) {
    Extents axes = all_axes(x.axes());
    axes.erase(axes.begin() + 1);
    mean = as_float32(x).reduce(ReduceKind::mean, axes);
    variance = variance_around(as_float32(x), mean, axes);
    for (const size_t at : {3, 4}) {
      const Tensor running = statistic(at) * momentum + (at == 3 ? mean : variance) * (1 - momentum);
      results.push_back(running.reshape({x.size(1)}).cast(call.input(at).dtype()));
    }
  }
  const Tensor scale =
      statistic(1) / (variance + call.real("epsilon", default_norm_epsilon)).map(Opcode::sqrt);
  const Tensor shift = statistic(2) - mean * scale;
  results[0] = folds_into_convolution(call, x, scale, shift)
                   ? x * scale.cast(x.dtype()) + shift.cast(x.dtype())
                   : ((as_float32(x) - mean) * scale + statistic(2)).cast(x.dtype());
  return results;
}

OnnxResults lower_local_response_norm(OnnxCall& call) {
  const Tensor x = as_float32(call.input(0)).move_axis(1, -1);
  const int64_t size = call.integer("size");
  if (size < 1 || size > INT16_MAX) throw Error("its size is {}", size);
  const int64_t channels = x.size(-1);
  // The channels become the spatial axis of a pool.
  const Tensor squares = (x * x).matrix(-1).unsqueeze(2);
  const WindowAxis window{
      .taps = size, .pad_before = (size - 1) / 2, .pad_after = size / 2, .outputs = channels};
  const Tensor sums =
      apply_op(op::Pool{.kind = op::Pool::Kind::sum, .window = {window}}, {squares}).reshape(x.shape());
  const Tensor base = sums * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
  return (x / combine(Opcode::power, {base, base.scalar(call.real("beta", 0.75F))}))
      .move_axis(-1, 1)
      .cast(call.input(0).dtype());
}

OnnxResults lower_lp_norm(OnnxCall& call) {
  const Tensor x = as_float32(call.input(0));
  const Extents axes{call.integer("axis", -1)};
  const int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) throw Error("p must be 1 or 2");
  const Tensor norm = order == 1 ? x.map(Opcode::abs).reduce(ReduceKind::sum, axes)
                                 : (x * x).reduce(ReduceKind::sum, axes).map(Opcode::sqrt);
  return where(equal_to(norm, x.scalar(0)), x.scalar(0), x / norm).cast(call.input(0).dtype());
}

OnnxResults lower_mean_variance_norm(OnnxCall& call) {
  const Tensor x = as_float32(call.input(0));
  Extents axes = call.integers("axes", Extents{0, 2, 3});
  if (axes.empty()) axes = all_axes(x.axes());
  const Tensor mean = x.reduce(ReduceKind::mean, axes);
  return ((x - mean) / (variance_around(x, mean, axes).map(Opcode::sqrt) + call.real("epsilon", 1e-9F)))
      .cast(call.input(0).dtype());
}

}  // namespace

void add_norm_lowerings(OnnxLowerings& table) {
  table["BatchNormalization"] = lower_batch_norm;
  table["GroupNormalization"] = [](OnnxCall& call) {
    return lower_group_norm(call, call.integer("num_groups"), call.opset() < 21);
  };
  table["InstanceNormalization"] = [](OnnxCall& call) {
    return lower_group_norm(call, call.input(0).size(1), false);
  };
  table["LayerNormalization"] = lower_layer_norm;
  table["LpNormalization"] = lower_lp_norm;
  table["LRN"] = lower_local_response_norm;
  table["MeanVarianceNormalization"] = lower_mean_variance_norm;
  table["RMSNorm"] = lower_rms_norm;  // InfiniTensor's, whose epsilon is the same
  table["RMSNormalization"] = lower_rms_norm;
}

}  // namespace infer_dist::models
