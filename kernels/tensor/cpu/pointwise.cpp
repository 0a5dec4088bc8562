#include <algorithm>

#include "kernels/tensor/cpu/tensor_kernels.h"
#include "kernels/tensor/pointwise_loop.h"

namespace infer_dist::kernels {
namespace {

constexpr int64_t pointwise_block = 256;

// Reads the elements of an input that belong to the output's elements `block`.
void load_block(const PointwiseLoop& loop, const Instruction& step, Range block, float* to) {
  const PointwiseLoop::Input& input = loop.inputs[step.operands[0]];
  const int64_t width = loop.shape[loop.axes - 1];
  for (int64_t index = block.begin; index < block.end;) {
    const int64_t count = std::min(block.end - index, width - index % width);
    widen_elements(input.data, step.dtype, loop.offset(input, index), input.strides[loop.axes - 1], count,
                   to + index - block.begin);
    index += count;
  }
}

// Runs a program of floats and bools one instruction at a time, so that each is a loop that the compiler
// vectorises.
void run_float_block(const CpuContext& cpu, const PointwiseLoop& loop, Range block) {
  float values[op::Pointwise::most_instructions][pointwise_block];
  const int64_t count = block.size();
  for (int32_t at = 0; at < loop.steps; ++at) {
    const Instruction& step = loop.program[at];
    float* result = values[at];
    const float* a = values[step.operands[0]];
    const float* b = values[step.operands[arity_of(step.code) > 1 ? 1 : 0]];
    if (step.code == Opcode::load) {
      load_block(loop, step, block, result);
    } else if (step.code == Opcode::constant) {
      std::fill_n(result, count, float_constant(step));
    } else if (step.code == Opcode::select) {
      const float* c = values[step.operands[2]];
      for (int64_t i = 0; i < count; ++i) result[i] = a[i] != 0 ? b[i] : c[i];
    } else if (step.code == Opcode::silu || step.code == Opcode::gelu_tanh) {
      cpu.instructions->activate(
          step.code == Opcode::silu ? ActivationFunction::silu : ActivationFunction::gelu_tanh, a, nullptr,
          result, count);
    } else {
      with_float_function(step.code, step.dtype, [&](const auto& function) {
        for (int64_t i = 0; i < count; ++i) result[i] = function(a[i], b[i]);
      });
    }
  }
  narrow_elements(values[loop.steps - 1], count, loop.output, loop.program[loop.steps - 1].dtype,
                  block.begin);
}

}  // namespace

void pointwise_cpu(const CpuContext& cpu, const TensorArgs<op::Pointwise>& args) {
  const PointwiseLoop loop(args);
  if (!args.op.is_all_float()) return cpu.for_rows(loop.elements, loop.steps, loop);
  cpu.for_rows(ceil_div(loop.elements, pointwise_block), pointwise_block, [&](int64_t block) {
    run_float_block(cpu, loop,
                    {block * pointwise_block, std::min((block + 1) * pointwise_block, loop.elements)});
  });
}

}  // namespace infer_dist::kernels
