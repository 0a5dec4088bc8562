#include "core/ops/tensor/tensor.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ops/tensor/indexing.h"
#include "core/ops/tensor/matmul.h"
#include "core/ops/tensor/views.h"
#include "core/program/args.h"

namespace infer_dist {

Extents all_axes(int64_t count) {
  Extents axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Extents permuted(const Extents& values, const Extents& order) {
  Extents result;
  for (const int64_t axis : order) result.push_back(values.at(axis));
  return result;
}

Extents with_extent(Extents shape, int64_t axis, int64_t size) {
  shape.at(axis) = size;
  return shape;
}

Extents broadcast_shapes(const Extents& first, const Extents& second) {
  if (first.size() < second.size())
    return broadcast_shapes(second, first);  // NOLINT(readability-suspicious-call-argument)
  Extents shape = first;
  auto size = shape.end() - std::ssize(second);
  for (const int64_t other : second) {
    if (*size == 1) *size = other;
    if (*size++ != other && other != 1)
      throw Error("the shapes {} and {} cannot be broadcast together", describe_extents(first),
                  describe_extents(second));
  }
  return shape;
}

Tensor Tensor::constant(Graph& graph, HostTensor elements) {
  return {graph, graph.add_constant(graph.scope(), std::move(elements))};
}

Tensor Tensor::integers(Graph& graph, const std::vector<int64_t>& values) {
  return constant(graph, HostTensor::copy_of(DType::int64, {std::ssize(values)}, values.data()));
}

Tensor Tensor::floats(Graph& graph, const std::vector<float>& values) {
  return constant(graph, HostTensor::copy_of(DType::float32, {std::ssize(values)}, values.data()));
}

Tensor Tensor::filled(Graph& graph, DType dtype, const Extents& shape, double value) {
  const HostTensor element = HostTensor::zeros(dtype, {});
  if (!is_float(dtype) && !(std::abs(value) < 0x1p63))
    throw Error("{} is not an integer of {}", value, name_of(dtype));
  store_scalar(
      element.data.get(), dtype, 0,
      is_float(dtype) ? Scalar::of_float(static_cast<float>(value)) : Scalar{static_cast<int64_t>(value)});
  return constant(graph, element).expand(shape);
}

std::vector<Tensor> Tensor::emit(const Op& op, size_t input_count, const std::vector<Tensor>& inputs) {
  Graph& graph = inputs.at(0).graph();
  std::vector<ValueId> ids(input_count, no_value);
  for (size_t position = 0; position < inputs.size(); ++position) ids.at(position) = inputs[position].id();
  std::vector<Tensor> outputs;
  for (const ValueId id : graph.add_node(graph.scope(), op, std::move(ids))) {
    const Tensor output(graph, id);
    if (output && output.axes() > max_axes)
      throw InputError("a tensor of shape {} has more than {} axes", describe_extents(output.shape()),
                       max_axes);
    outputs.push_back(output && output.elements() == 0
                          ? constant(graph, HostTensor::zeros(output.dtype(), output.shape()))
                          : output);
  }
  return outputs;
}

Graph& Tensor::graph() const {
  if (id_ == no_value) throw Error("an input is missing");
  return *graph_;
}

int32_t Tensor::axis(int64_t given) const {
  if (given < -axes() || given >= axes()) throw Error("{} has no axis {}", describe(type()), given);
  return static_cast<int32_t>(given < 0 ? given + axes() : given);
}

Tensor Tensor::reshape(const Extents& to) const {
  if (to == shape()) return *this;
  if (const auto earlier = graph().match_producer<op::Reshape>(id_))
    return Tensor(graph(), earlier->in.x).reshape(to);
  return apply_op(op::Reshape{.shape = to}, {*this});
}

Tensor Tensor::unsqueeze(int64_t position) const {
  if (position < -axes() - 1 || position > axes())
    throw Error("{} cannot get an axis {}", describe(type()), position);
  Extents to = shape();
  to.insert(position < 0 ? to.end() + 1 + position : to.begin() + position, 1);
  return reshape(to);
}

Tensor Tensor::matrix(int64_t first_column_axis) const {
  const Extents from = shape();
  const int64_t split = first_column_axis == axes() ? axes() : axis(first_column_axis);
  return reshape(
      {count_elements(std::span(from).first(split)), count_elements(std::span(from).subspan(split))});
}

Tensor Tensor::transpose(const Extents& order) const {
  if (order == all_axes(axes())) return *this;
  if (std::ranges::is_permutation(order, all_axes(axes()))) {
    if (const auto earlier = graph().match_producer<op::Transpose>(id_))
      return Tensor(graph(), earlier->in.x).transpose(permuted(earlier->op.order, order));
    if (const Tensor small = unexpanded(); small.id_ != id_)
      return small.transpose(order).expand(permuted(shape(), order));
  }
  return apply_op(op::Transpose{.order = order}, {*this});
}

Tensor Tensor::move_axis(int64_t from, int64_t to) const {
  Extents order = all_axes(axes());
  order.erase(order.begin() + axis(from));
  order.insert(order.begin() + axis(to), axis(from));
  return transpose(order);
}

Tensor Tensor::slice(int64_t along, int64_t start, int64_t count, int64_t step) const {
  if (start == 0 && count == size(along) && (step == 1 || count == 1)) return *this;
  const Tensor part = apply_op(
      op::SteppedSlice{.axis = axis(along), .start = start, .count = count, .step = count > 1 ? step : 1},
      {*this});
  const Tensor small = unexpanded();
  if (small.id_ == id_ || count == 0) return part;
  return (small.size(along) == 1 ? small : small.slice(along, start, count, step)).expand(part.shape());
}

Tensor Tensor::expand(const Extents& to) const {
  Extents from = shape();
  if (from.size() < to.size()) from.insert(from.begin(), to.size() - from.size(), 1);
  if (from == to) return reshape(to);
  const Tensor expanded = apply_op(op::Expand{.shape = to}, {reshape(from)});
  const Tensor small = unexpanded();
  return small.id_ == id_ ? expanded : small.expand(to);
}

Tensor Tensor::unexpanded() const {
  const auto expand = graph().match_producer<op::Expand>(id_);
  return expand ? Tensor(graph(), expand->in.x) : *this;
}

Tensor Tensor::cast(DType to) const {
  if (to == dtype()) return *this;
  if (const Tensor small = unexpanded(); small.id_ != id_) return small.cast(to).expand(shape());
  return apply_op(op::Pointwise::single(Opcode::cast, {dtype()}, to), {*this});
}

Tensor Tensor::copy() const { return apply_op(op::Pointwise::copy(dtype()), {*this}); }

Tensor Tensor::map(Opcode code) const { return combine(code, {*this}); }

Tensor Tensor::reduce(ReduceKind kind, const Extents& along) const {
  Extents order = all_axes(axes());
  Extents reduced = shape();
  const auto is_kept = [&](int64_t candidate) {
    return std::ranges::none_of(along, [&](int64_t given) { return axis(given) == candidate; });
  };
  const auto last = std::ranges::stable_partition(order, is_kept);
  for (const int64_t given : along) reduced[axis(given)] = 1;
  Extents rows = permuted(shape(), order);
  const int64_t length = count_elements(std::span(rows).last(last.size()));
  rows.resize(rows.size() - last.size());
  rows.push_back(length);
  return apply_op(op::Reduce{.kind = kind}, {transpose(order).reshape(rows)}).reshape(reduced);
}

Tensor Tensor::take(int64_t along, const Tensor& indices) const {
  const int32_t at = axis(along);
  const Tensor spread = indices.reshape(with_extent(Extents(axes(), 1), at, indices.elements()))
                            .expand(with_extent(shape(), at, indices.elements()));
  Extents to = shape();
  const Extents inserted = indices.shape();
  to.insert(to.erase(to.begin() + at), inserted.begin(), inserted.end());
  return apply_op(op::Gather{.axis = at}, {*this, spread}).reshape(to);
}

Tensor Tensor::pad(int64_t along, int64_t before, int64_t after, const Tensor& value) const {
  const auto margin = [&](int64_t count) {
    return value.expand(with_extent(shape(), axis(along), std::max<int64_t>(count, 0)));
  };
  const Tensor padded = concat({margin(before), *this, margin(after)}, along);
  return padded.slice(along,
                      {std::max<int64_t>(-before, 0), padded.size(along) + std::min<int64_t>(after, 0)});
}

Tensor combine(Opcode code, std::vector<Tensor> operands) {
  Extents shape;
  std::vector<DType> dtypes;
  for (const Tensor& operand : operands) {
    shape = broadcast_shapes(shape, operand.shape());
    dtypes.push_back(operand.dtype());
  }
  for (Tensor& operand : operands) operand = operand.expand(shape);
  return apply_op(op::Pointwise::single(code, dtypes), operands);
}

Tensor concat(std::vector<Tensor> parts, int64_t along) {
  const Tensor first = parts.at(0);
  // PyTorch lets an empty vector join a tensor of any shape, and its exporters write that.
  std::erase_if(parts, [](const Tensor& part) { return part.shape() == Extents{0}; });
  const auto across = [&](const Tensor& part) { return with_extent(part.shape(), part.axis(along), 0); };
  for (const Tensor& part : parts) {
    if (across(part) != across(parts[0]))
      throw Error("the shapes {} and {} cannot be joined", describe_extents(parts[0].shape()),
                  describe_extents(part.shape()));
  }
  std::erase_if(parts, [&](const Tensor& part) { return part.size(along) == 0; });
  if (parts.size() <= 1) return parts.empty() ? first : parts[0];
  if (parts.size() <= op::most_operands) return apply_op(op::Concat{.axis = parts[0].axis(along)}, parts);
  std::vector<Tensor> groups;
  for (int64_t group = 0; group < op::most_operands; ++group) {
    const Range own = even_part(std::ssize(parts), op::most_operands, group);
    groups.push_back(concat({parts.begin() + own.begin, parts.begin() + own.end}, along));
  }
  return concat(groups, along);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const auto without_axis = [](const Tensor& product, int64_t along) {
    Extents shape = product.shape();
    shape.erase(shape.begin() + product.axis(along));
    return product.reshape(shape);
  };
  if (b.axes() == 1) return without_axis(matmul(a, b.unsqueeze(1)), -1);
  if (a.axes() == 1) return without_axis(matmul(a.unsqueeze(0), b), -2);
  if (a.size(-1) != b.size(-2))
    throw Error("the shapes {} and {} cannot be multiplied", describe_extents(a.shape()),
                describe_extents(b.shape()));
  if (!is_float(a.dtype()) || a.size(-1) == 0)
    return without_axis((a.unsqueeze(-1) * b.unsqueeze(-3)).reduce(ReduceKind::sum, {-2}), -2);
  if (b.axes() == 2) return apply_op(op::MatMul{}, {a, b});

  const Extents left = a.shape();
  const Extents right = b.shape();
  const auto batched = [batch = broadcast_shapes({left.begin(), left.end() - 2},
                                                 {right.begin(), right.end() - 2})](const Tensor& operand) {
    Extents shape = batch;
    shape.insert(shape.end(), {operand.size(-2), operand.size(-1)});
    return operand.expand(shape);
  };
  return apply_op(op::MatMul{}, {batched(a), batched(b)});
}

}  // namespace infer_dist
