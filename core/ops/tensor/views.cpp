#include "core/ops/tensor/views.h"

#include <algorithm>

#include "core/ops/tensor/tensor.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

Reshape::Outputs<OutputType> Reshape::infer(const Inputs<InputType>& in) const {
  if (count_elements(shape) != in.x.elements({}))
    throw Error("it cannot take the shape {}", describe_extents(shape));
  return {tensor_type(in.x.dtype, shape)};
}

// The cut axis and one axis of x must begin at the same place in the row-major order: the axes before them
// must have equal products. Both then divide the same run of elements, into steps of different sizes. The
// part of x is widened to whole steps of both, and the excess is sliced off afterwards.
ValueId Reshape::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  const Extents from = extents_of(p.unsharded(in.x).type);
  const int64_t outer = count_elements(std::span(shape).first(cut.axis));
  size_t axis = 0;
  for (int64_t before = 1; before != outer || from[axis] == 1; before *= from[axis++]) {
    if (before > outer || axis + 1 == from.size()) return no_value;
  }
  const int64_t step = dense_strides(shape)[cut.axis];
  const int64_t from_step = dense_strides(from)[axis];
  const int64_t common = std::max(step, from_step);
  if (common % step != 0 || common % from_step != 0) return no_value;
  const Range elements{cut.range.begin * step / common * common, round_up(cut.range.end * step, common)};
  const Cut inner{static_cast<int32_t>(axis), {elements.begin / from_step, elements.end / from_step}};
  const int64_t first = elements.begin / step;
  return Tensor(p.graph(), p.narrowed(in.x, inner))
      .reshape(with_extent(shape, cut.axis, elements.size() / step))
      .slice(cut.axis, {cut.range.begin - first, cut.range.end - first})
      .id();
}

std::string Reshape::attributes() const { return describe_extents(shape); }

Transpose::Outputs<OutputType> Transpose::infer(const Inputs<InputType>& in) const {
  const Extents from = extents_of(in.x);
  if (!std::ranges::is_permutation(order, all_axes(std::ssize(from))))
    throw Error("{} is not an order of its axes", describe_extents(order));
  return {tensor_type(in.x.dtype, permuted(from, order))};
}

ValueId Transpose::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  const Cut inner{static_cast<int32_t>(order[cut.axis]), cut.range};
  return Tensor(p.graph(), p.narrowed(in.x, inner)).transpose(order).id();
}

std::string Transpose::attributes() const { return describe_extents(order); }

std::vector<int64_t> Transpose::inverse() const {
  Extents back(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
  return back;
}

SteppedSlice::Outputs<OutputType> SteppedSlice::infer(const Inputs<InputType>& in) const {
  const Extents from = extents_of(in.x);
  expect(axis >= 0 && axis < std::ssize(from), "the axis must be one of x's");
  const Range valid{0, from[axis]};
  expect(count == 0 || (valid.contains(start) && valid.contains(start + (count - 1) * step)),
         "the slice must lie inside x");
  return {tensor_type(in.x.dtype, with_extent(from, axis, count))};
}

ValueId SteppedSlice::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  if (cut.axis != axis) return p.graph().apply(p.graph().scope(), *this, {p.narrowed(in.x, cut)});
  return step == 1 ? p.narrowed(in.x, {axis, {start + cut.range.begin, start + cut.range.end}}) : no_value;
}

std::string SteppedSlice::attributes() const {
  return fmt::format("axis={} start={} count={} step={}", axis, start, count, step);
}

Expand::Outputs<OutputType> Expand::infer(const Inputs<InputType>& in) const {
  const auto fits = [](int64_t from, int64_t to) { return from == to || from == 1; };
  if (!std::ranges::equal(extents_of(in.x), shape, fits))
    throw Error("it cannot be broadcast to {}", describe_extents(shape));
  return {tensor_type(in.x.dtype, shape)};
}

ValueId Expand::narrow(Partitioner& p, const Inputs<ValueId>& in, const Cut& cut) const {
  const bool is_repeated = p.unsharded(in.x).type.shape[cut.axis] == 1;
  return Tensor(p.graph(), is_repeated ? p.replicated(in.x) : p.narrowed(in.x, cut))
      .expand(with_extent(shape, cut.axis, cut.range.size()))
      .id();
}

std::string Expand::attributes() const { return describe_extents(shape); }

Strided::Outputs<OutputType> Strided::infer(const Inputs<InputType>& in) const {
  return {{tensor_type(in.x.dtype, shape), in.x, {.start = offset, .strides = strides}}};
}

std::string Strided::attributes() const {
  return fmt::format("strides={} offset={}", describe_extents(strides), offset);
}

}  // namespace infer_dist::op
