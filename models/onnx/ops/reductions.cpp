// Reductions, and the other ops that work along an axis.

#include <cmath>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

using ReductionBody = Tensor (*)(const Tensor& x, const Extents& axes);

Tensor drop_reduced_axes(OnnxCall& call, const Tensor& reduced, const Extents& axes) {
  if (call.flag("keepdims", true)) return reduced;
  Extents shape = reduced.shape();
  for (const int64_t axis : axes) shape[reduced.axis(axis)] = -1;
  std::erase(shape, -1);
  return reduced.reshape(shape);
}

OnnxResults lower_reduction(OnnxCall& call, ReductionBody body) {
  const Tensor x = call.input(0);
  Extents axes = call.listed("axes", 1).value_or(Extents{});
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = all_axes(x.axes());
  return drop_reduced_axes(call, body(x, axes).cast(x.dtype()), axes);
}

// The minimum or the maximum, which for an empty set is the other end of the type's range.
template <ReduceKind Kind>
Tensor extreme_over(const Tensor& x, const Extents& axes) {
  const Tensor reduced = x.reduce(Kind, axes);
  if (x.elements() > 0) return reduced;
  const bool is_max = Kind == ReduceKind::max;
  if (is_float(x.dtype())) return x.scalar(is_max ? -INFINITY : INFINITY).expand(reduced.shape());
  const bool is_signed = wrap_integer(-1, x.dtype()) < 0 && x.dtype() != DType::uint64;
  const int64_t lowest = is_signed ? INT64_MIN >> (64 - 8 * size_of(x.dtype())) : 0;
  return Tensor::integers(x.graph(), {is_max ? lowest : ~lowest})
      .reshape({})
      .cast(x.dtype())
      .expand(reduced.shape());
}

Tensor sum_over(const Tensor& x, const Extents& axes) { return x.reduce(ReduceKind::sum, axes); }

Tensor sum_of_squares(const Tensor& x, const Extents& axes) {
  const Tensor wide = is_float(x.dtype()) ? x.cast(DType::float32) : x;
  return sum_over(wide * wide, axes);
}

Tensor log_sum_exp(const Tensor& x, const Extents& axes) {
  const Tensor wide = x.cast(DType::float32);
  const Tensor largest = extreme_over<ReduceKind::max>(wide, axes);
  const Tensor shift =
      where(less_than(largest.map(Opcode::abs), wide.scalar(INFINITY)), largest, wide.scalar(0));
  return sum_over((wide - shift).map(Opcode::exp), axes).map(Opcode::log) + shift;
}

OnnxResults lower_arg_extreme(OnnxCall& call, ReduceKind first, ReduceKind last) {
  const Extents axes{call.integer("axis", 0)};
  return drop_reduced_axes(call, call.input(0).reduce(call.flag("select_last_index") ? last : first, axes),
                           axes);
}

// Applies `body` to the rows of a Softmax, LogSoftmax or Hardmax. Before opset 13, a row is all axes from
// `axis` on.
template <typename Body>
Tensor over_softmax_rows(OnnxCall& call, const Body& body) {
  const Tensor x = call.input(0);
  const int32_t axis = x.axis(call.integer("axis", call.opset() < 13 ? 1 : -1));
  if (call.opset() < 13 && axis + 1 < x.axes()) return body(x.matrix(axis)).reshape(x.shape());
  return body(x.move_axis(axis, -1)).move_axis(-1, axis);
}

OnnxResults lower_softmax(OnnxCall& call, bool logarithm) {
  return over_softmax_rows(
      call, [&](const Tensor& rows) { return apply_op(op::Softmax{.logarithm = logarithm}, {rows}); });
}

OnnxResults lower_hardmax(OnnxCall& call) {
  return over_softmax_rows(call, [&](const Tensor& rows) {
    return equal_to(rows.reduce(ReduceKind::first_argmax, {-1}), call.arange(rows.size(-1)))
        .cast(rows.dtype());
  });
}

OnnxResults lower_top_k(OnnxCall& call) {
  call.ignore("sorted");
  const int64_t axis = call.integer("axis", -1);
  const op::TopK top{.k = call.has("k") ? call.integer("k") : call.evaluate_integer(call.input(1)),
                     .largest = call.flag("largest", true)};
  const std::vector<Tensor> results = apply_all(top, {call.input(0).move_axis(axis, -1)});
  return {results[0].move_axis(-1, axis), results[1].move_axis(-1, axis)};
}

OnnxResults lower_cumulative_sum(OnnxCall& call) {
  const int64_t axis = call.evaluate_integer(call.input(1));
  const bool reverses = call.flag("reverse");
  Tensor rows = call.input(0).move_axis(axis, -1);
  if (reverses) rows = rows.flip(-1);
  if (call.flag("exclusive")) rows = rows.pad(-1, 1, -1, rows.scalar(0));
  const Tensor sums = apply_op(op::CumulativeSum{}, {rows});
  return (reverses ? sums.flip(-1) : sums).move_axis(-1, axis);
}

}  // namespace

void add_reduction_lowerings(OnnxLowerings& table) {
  const auto add = [&](const char* name, ReductionBody body) {
    table[name] = [body](OnnxCall& call) { return lower_reduction(call, body); };
  };
  add("ReduceL1", [](const Tensor& x, const Extents& axes) { return sum_over(x.map(Opcode::abs), axes); });
  add("ReduceL2", [](const Tensor& x, const Extents& axes) {
    return sum_of_squares(x.cast(DType::float32), axes).map(Opcode::sqrt);
  });
  add("ReduceLogSum", [](const Tensor& x, const Extents& axes) {
    return sum_over(x.cast(DType::float32), axes).map(Opcode::log);
  });
  add("ReduceLogSumExp", log_sum_exp);
  add("ReduceMax", extreme_over<ReduceKind::max>);
  add("ReduceMean", [](const Tensor& x, const Extents& axes) { return x.reduce(ReduceKind::mean, axes); });
  add("ReduceMin", extreme_over<ReduceKind::min>);
  add("ReduceProd", [](const Tensor& x, const Extents& axes) { return x.reduce(ReduceKind::product, axes); });
  add("ReduceSumSquare", sum_of_squares);
  table["ReduceSum"] = [](OnnxCall& call) -> OnnxResults {
    if (!call.has("communicator")) return lower_reduction(call, sum_over);
    // InfiniTensor's spelling of an all-reduce. Its tools add this flag, so that other runtimes see an
    // identity.
    call.ignore("communicator");
    call.ignore("noop_with_empty_axes");
    return lower_all_reduce(call, call.input(0), ReduceKind::sum);
  };
  table["ArgMax"] = [](OnnxCall& call) {
    return lower_arg_extreme(call, ReduceKind::first_argmax, ReduceKind::last_argmax);
  };
  table["ArgMin"] = [](OnnxCall& call) {
    return lower_arg_extreme(call, ReduceKind::first_argmin, ReduceKind::last_argmin);
  };
  table["CumSum"] = lower_cumulative_sum;
  table["Hardmax"] = lower_hardmax;
  table["LogSoftmax"] = [](OnnxCall& call) { return lower_softmax(call, true); };
  table["Softmax"] = [](OnnxCall& call) { return lower_softmax(call, false); };
  table["TopK"] = lower_top_k;
}

}  // namespace infer_dist::models
