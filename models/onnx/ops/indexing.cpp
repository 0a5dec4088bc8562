// The gathers and scatters.

#include "core/ops/tensor/indexing.h"

#include <algorithm>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

OnnxResults lower_gather(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor indices = call.input(1);
  const int32_t axis = x.axis(call.integer("axis", 0));
  if (indices.is_foldable() && indices.axes() == 0) {  // a view, as in x[:, 0]
    const int64_t index = call.evaluate_integer(indices);
    if (index < -x.size(axis) || index >= x.size(axis))
      throw Error("index {} is out of range for a length of {}", index, x.size(axis));
    Extents shape = x.shape();
    shape.erase(shape.begin() + axis);
    return x.slice(axis, index < 0 ? index + x.size(axis) : index, 1, 1).reshape(shape);
  }
  call.check_indices(indices, x.size(axis));
  return x.take(axis, indices);
}

OnnxResults lower_gather_elements(OnnxCall& call) {
  Tensor x = call.input(0);
  const Tensor indices = call.input(1);
  const int32_t axis = x.axis(call.integer("axis", 0));
  call.check_indices(indices, x.size(axis));
  for (int32_t other = 0; other < x.axes(); ++other) {
    if (other != axis) x = x.slice(other, {0, indices.size(other)});
  }
  return apply_op(op::Gather{.axis = axis}, {x, indices});
}

// Turns tuples of coordinates, in the last axis of `tuples`, into row-major indices of the axes of x from
// `first` on. The last axis remains, with length 1.
Tensor flat_indices(OnnxCall& call, const Tensor& tuples, const Tensor& x, int64_t first) {
  if (first + tuples.size(-1) > x.axes()) throw Error("its index tuples are longer than the data has axes");
  Tensor flat =
      Tensor::filled(call.graph(), DType::int64, with_extent(tuples.shape(), tuples.axes() - 1, 1), 0);
  for (int64_t at = 0; at < tuples.size(-1); ++at) {
    const Tensor coordinate = tuples.slice(-1, {at, at + 1});
    call.check_indices(coordinate, x.size(first + at));
    const auto length = static_cast<double>(x.size(first + at));
    flat = flat * length + combine(Opcode::modulo, {coordinate.cast(DType::int64), flat.scalar(length)});
  }
  return flat;
}

int64_t elements_in_axes(const Tensor& x, int64_t begin, int64_t end) {
  const Extents shape = x.shape();
  return count_elements(std::span(shape).subspan(begin, end - begin));
}

OnnxResults lower_gather_nd(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor tuples = call.input(1);
  const int64_t batch_axes = call.integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= std::min(x.axes(), tuples.axes()))
    throw Error("batch_dims is out of range");
  const Tensor flat = flat_indices(call, tuples, x, batch_axes);
  const int64_t indexed_end = batch_axes + tuples.size(-1);
  const int64_t batch = elements_in_axes(x, 0, batch_axes);
  const int64_t inner = elements_in_axes(x, indexed_end, x.axes());
  const int64_t count = elements_in_axes(flat, batch_axes, flat.axes());
  const Tensor rows = apply_op(op::Gather{.axis = 1},
                               {x.reshape({batch, elements_in_axes(x, batch_axes, indexed_end), inner}),
                                flat.reshape({batch, count, 1}).expand({batch, count, inner})});
  Extents shape = tuples.shape();
  shape.pop_back();
  for (int64_t axis = indexed_end; axis < x.axes(); ++axis) shape.push_back(x.size(axis));
  return rows.reshape(shape);
}

Tensor scatter_with_reduction(OnnxCall& call, int32_t axis, const Tensor& x, const Tensor& indices,
                              const Tensor& updates) {
  const std::string reduction = call.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  const Opcode code = reduction == "none"  ? Opcode::load
                      : reduction == "mul" ? Opcode::multiply
                      : reduction == "min" ? Opcode::min
                      : reduction == "max" ? Opcode::max
                                           : Opcode::add;
  const op::Scatter scatter{.axis = axis, .combine = code};
  if (reduction != "mean") return apply_op(scatter, {x, indices, updates});
  const DType wide = is_float(x.dtype())          ? DType::float32
                     : x.dtype() == DType::uint64 ? DType::uint64
                                                  : DType::int64;
  const Tensor sums = apply_op(scatter, {x.cast(wide), indices, updates.cast(wide)});
  const Tensor counts =
      apply_op(scatter, {sums.scalar(1).expand(x.shape()), indices, sums.scalar(1).expand(updates.shape())});
  // The mean of integers is rounded down.
  return ((is_float(wide) ? sums : sums - combine(Opcode::modulo, {sums, counts})) / counts).cast(x.dtype());
}

OnnxResults lower_scatter_elements(OnnxCall& call) {
  const Tensor x = call.input(0);
  const int32_t axis = x.axis(call.integer("axis", 0));
  call.check_indices(call.input(1), x.size(axis));
  return scatter_with_reduction(call, axis, x, call.input(1), call.input(2));
}

OnnxResults lower_scatter_nd(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Tensor tuples = call.input(1);
  const Tensor flat = flat_indices(call, tuples, x, 0);
  const Tensor rows = x.matrix(tuples.size(-1));
  const Extents shape{flat.elements(), rows.size(1)};
  return scatter_with_reduction(call, 0, rows, flat.reshape({shape[0], 1}).expand(shape),
                                call.input(2).reshape(shape))
      .reshape(x.shape());
}

// An index that is out of range gives a row without a hot element.
OnnxResults lower_one_hot(OnnxCall& call) {
  const int64_t axis = call.integer("axis", -1);
  const Tensor classes = call.arange(call.evaluate_integer(call.input(1)));
  Tensor indices = call.input(0).cast(DType::int64).unsqueeze(axis);
  indices = where(less_than(indices, indices.scalar(0)), indices + static_cast<double>(classes.elements()),
                  indices);
  const Tensor along =
      classes.reshape(with_extent(Extents(indices.axes(), 1), indices.axis(axis), classes.elements()));
  const Tensor values = call.input(2).reshape({2});
  return where(equal_to(indices, along), values.slice(0, {1, 2}), values.slice(0, {0, 1}));
}

}  // namespace

void add_indexing_lowerings(OnnxLowerings& table) {
  table["Gather"] = lower_gather;
  table["GatherElements"] = lower_gather_elements;
  table["GatherND"] = lower_gather_nd;
  table["OneHot"] = lower_one_hot;
  table["Scatter"] = lower_scatter_elements;
  table["ScatterElements"] = lower_scatter_elements;
  table["ScatterND"] = lower_scatter_nd;
}

}  // namespace infer_dist::models
