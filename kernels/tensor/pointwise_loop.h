#pragma once

#include "core/ops/activation_function.h"
#include "kernels/tensor/arithmetic.h"
#include "kernels/tensor/strided.h"

namespace infer_dist::kernels {

// A Pointwise node as one plain struct. Axes that are contiguous in all inputs have been merged, and there is
// at least one. The output is dense.
struct PointwiseLoop {
  struct Input {
    const void* data;
    int64_t strides[max_axes];
  };

  explicit PointwiseLoop(const TensorArgs<op::Pointwise>& args);

  int64_t elements;
  int32_t axes = 0;
  int32_t steps;
  int64_t shape[max_axes] = {};
  void* output;
  Input inputs[op::most_operands] = {};
  Instruction program[op::Pointwise::most_instructions];

  INFER_DIST_HOST_DEVICE_INLINE int64_t offset(const Input& input, int64_t index) const {
    return strided_offset(shape, input.strides, axes, index);
  }

  // Computes one element, in any dtypes.
  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index) const {
    Scalar values[op::Pointwise::most_instructions];
    for (int32_t at = 0; at < steps; ++at) {
      const Instruction& step = program[at];
      const uint8_t* from = step.operands;
      if (step.code == Opcode::load) {
        values[at] = load_scalar(inputs[from[0]].data, step.dtype, offset(inputs[from[0]], index));
      } else if (step.code == Opcode::constant) {
        values[at] = step.value;
      } else if (step.code == Opcode::select) {
        values[at] = values[from[values[from[0]].integer != 0 ? 1 : 2]];
      } else {
        values[at] = apply_opcode(step.code, program[from[0]].dtype, step.dtype, values[from[0]],
                                  values[from[arity_of(step.code) - 1]]);
      }
    }
    store_scalar(output, program[steps - 1].dtype, index, values[steps - 1]);
  }
};

// The value of a `constant` whose dtype is a float or bool.
INFER_DIST_HOST_DEVICE_INLINE float float_constant(const Instruction& step) {
  return step.dtype == DType::boolean ? static_cast<float>(step.value.integer) : step.value.real();
}

// A node that applies an activation function to x.
op::Pointwise activation_program(ActivationFunction function, DType dtype);

}  // namespace infer_dist::kernels
