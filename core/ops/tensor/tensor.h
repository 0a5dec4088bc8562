#pragma once

#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/ir/graph.h"
#include "core/ops/tensor/pointwise.h"
#include "core/ops/tensor/rows.h"

namespace infer_dist {

Extents all_axes(int64_t count);  // 0, 1, 2 and so on
Extents permuted(const Extents& values, const Extents& order);
Extents with_extent(Extents shape, int64_t axis, int64_t size);
// NumPy's rule for the shape of a result. Throws if the two do not fit.
Extents broadcast_shapes(const Extents& first, const Extents& second);

// A value of a graph under construction, with NumPy's operations. Each operation adds nodes under the graph's
// scope, and throws an Error if its operands do not suit it. A negative axis counts from the end. A
// default-constructed Tensor converts to false, and stands for an absent operand.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  static Tensor constant(Graph& graph, HostTensor elements);
  static Tensor integers(Graph& graph, const std::vector<int64_t>& values);  // an int64 vector
  static Tensor floats(Graph& graph, const std::vector<float>& values);
  static Tensor filled(Graph& graph, DType dtype, const Extents& shape, double value);
  // Adds a node and returns its outputs. `inputs` may stop before the op's last optional input.
  static std::vector<Tensor> emit(const Op& op, size_t input_count, const std::vector<Tensor>& inputs);

  explicit operator bool() const { return id_ != no_value; }
  ValueId id() const { return id_; }
  Graph& graph() const;
  TensorType type() const { return graph().type(id_); }
  DType dtype() const { return graph().type(id_).dtype; }
  Extents shape() const { return extents_of(graph().type(id_)); }
  int32_t axes() const { return static_cast<int32_t>(graph().type(id_).shape.size()); }
  int64_t elements() const { return graph().type(id_).elements({}); }
  bool is_foldable() const { return graph().value(id_).foldable; }
  // Makes a negative axis positive. Throws if there is no such axis.
  int32_t axis(int64_t given) const;
  int64_t size(int64_t given) const { return graph().type(id_).shape[axis(given)].factor; }

  Tensor reshape(const Extents& to) const;
  Tensor unsqueeze(int64_t position) const;  // `position` is an axis of the result
  // Merges the axes before `first_column_axis` into one, and the others into a second.
  Tensor matrix(int64_t first_column_axis) const;
  Tensor transpose(const Extents& order) const;
  Tensor move_axis(int64_t from, int64_t to) const;
  Tensor slice(int64_t along, Range range) const { return slice(along, range.begin, range.size(), 1); }
  Tensor slice(int64_t along, int64_t start, int64_t count, int64_t step) const;
  Tensor flip(int64_t along) const { return slice(along, size(along) - 1, size(along), -1); }
  Tensor expand(const Extents& to) const;  // adds leading axes if need be
  // The input of the Expand that made this tensor, or else the tensor itself. Views and casts are applied
  // before an Expand rather than after it, so this finds the smallest tensor that holds all the elements.
  Tensor unexpanded() const;

  Tensor scalar(double value) const {
    return filled(graph(), dtype(), {}, value);
  }  // a constant of this dtype
  Tensor cast(DType to) const;
  Tensor copy() const;
  Tensor map(Opcode code) const;

  // Reduces these axes, and leaves them with length 1.
  Tensor reduce(ReduceKind kind, const Extents& along) const;
  // Replaces the axis with those of the indices, as numpy.take does.
  Tensor take(int64_t along, const Tensor& indices) const;
  // Adds elements of the scalar `value` at both ends of an axis. A negative count removes elements instead.
  Tensor pad(int64_t along, int64_t before, int64_t after, const Tensor& value) const;

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = no_value;
};

template <OpDefinition Kind>
std::vector<Tensor> apply_all(const Kind& op, const std::vector<Tensor>& inputs) {
  return Tensor::emit(op, operand_count<InputsOf<Kind, ValueId>, ValueId>(), inputs);
}
template <OpDefinition Kind>
Tensor apply_op(const Kind& op, const std::vector<Tensor>& inputs) {
  return apply_all(op, inputs)[0];
}

// Applies an opcode to operands that are broadcast to one shape.
Tensor combine(Opcode code, std::vector<Tensor> operands);
inline Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  return combine(Opcode::select, {condition, if_true, if_false});
}
inline Tensor operator+(const Tensor& a, const Tensor& b) { return combine(Opcode::add, {a, b}); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return combine(Opcode::subtract, {a, b}); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return combine(Opcode::multiply, {a, b}); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return combine(Opcode::divide, {a, b}); }
inline Tensor operator+(const Tensor& a, double b) { return a + a.scalar(b); }
inline Tensor operator*(const Tensor& a, double b) { return b == 1 ? a : a * a.scalar(b); }
inline Tensor less_than(const Tensor& a, const Tensor& b) { return combine(Opcode::less, {a, b}); }
inline Tensor equal_to(const Tensor& a, const Tensor& b) { return combine(Opcode::equal, {a, b}); }
inline Tensor logical_not(const Tensor& a) { return equal_to(a, a.scalar(0)); }

Tensor concat(std::vector<Tensor> parts, int64_t along);
// As numpy.matmul: vectors are taken as matrices, and the leading axes are broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace infer_dist
