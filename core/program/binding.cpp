#include "core/program/binding.h"

namespace infer_dist {

bool Operand::is_contiguous() const {
  int64_t dense_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    // A symbolic dimension is laid out for its upper bound, which leaves gaps unless it is the first
    // dimension.
    if (strides[axis] != dense_stride || (axis > 0 && !shape[axis].is_constant())) return false;
    dense_stride *= shape[axis].factor;
  }
  return true;
}

void* Launch::address(const Operand& operand) const {
  if (operand.input < 0 || inputs.empty()) return operand.data;
  return static_cast<std::byte*>(inputs[operand.input]) + operand.input_offset;
}

MatrixView Launch::matrix(const Operand& operand) const {
  if (!operand) return {};
  const Dim rows = operand.rows();
  return {address(operand),  operand.dtype,      sizes.of(rows),
          operand.columns(), operand.strides[0], rows.symbol};
}

StridedView Launch::view(const Operand& operand) const {
  if (!operand) return {};
  StridedView strided{address(operand), operand.dtype, true, static_cast<int32_t>(operand.shape.size())};
  if (strided.axes > max_axes) throw Error("{} has more than {} axes", describe(operand), max_axes);
  for (int32_t axis = 0; axis < strided.axes; ++axis) {
    strided.shape[axis] = sizes.of(operand.shape[axis]);
    strided.strides[axis] = operand.strides[axis];
  }
  return strided;
}

}  // namespace infer_dist
