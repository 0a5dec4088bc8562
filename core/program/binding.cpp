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

}  // namespace infer_dist
