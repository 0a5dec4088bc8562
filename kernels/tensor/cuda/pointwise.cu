// Interprets Pointwise programs. A program of floats and bools runs on vectors of elements, which spreads the
// cost of decoding each instruction. Any other runs element by element.

#include <algorithm>

#include "kernels/tensor/cuda/kernels.h"
#include "kernels/tensor/cuda/loops.cuh"
#include "kernels/tensor/pointwise_loop.h"

namespace infer_dist::kernels {
namespace {

constexpr int pointwise_threads = 128;
constexpr int pointwise_vector = 8;
constexpr int slot_bytes = pointwise_threads * pointwise_vector * sizeof(float);
constexpr int most_slots = (48 << 10) / slot_bytes;

// Registers cannot be indexed at run time. So a result stays in registers only for the next instruction, and
// waits for later ones in a slot of shared memory.
struct PointwiseSlots {
  static constexpr int8_t none = -1;

  int8_t of_step[op::Pointwise::most_instructions];
  int32_t count = 0;
  uint32_t vector_inputs = 0;  // a bit for each input that can be read with vector loads
};

PointwiseSlots assign_slots(const PointwiseLoop& loop) {
  int32_t last_use[op::Pointwise::most_instructions] = {};
  for (int32_t at = 0; at < loop.steps; ++at) {
    const Instruction& step = loop.program[at];
    for (int32_t operand = 0; operand < arity_of(step.code); ++operand) last_use[step.operands[operand]] = at;
  }
  PointwiseSlots slots{};
  int32_t busy_until[op::Pointwise::most_instructions] = {};
  for (int32_t at = 0; at < loop.steps; ++at) {
    const Instruction& step = loop.program[at];
    int8_t& slot = slots.of_step[at] = PointwiseSlots::none;
    if (last_use[at] > at + 1 && step.code != Opcode::constant) {
      for (slot = 0; busy_until[slot] > at;) ++slot;
      busy_until[slot] = last_use[at];
      slots.count = std::max(slots.count, slot + 1);
    }
    if (step.code != Opcode::load) continue;
    const PointwiseLoop::Input& input = loop.inputs[step.operands[0]];
    StridedView view{const_cast<void*>(input.data), step.dtype, true, loop.axes};
    std::copy_n(loop.shape, loop.axes, view.shape);
    std::copy_n(input.strides, loop.axes, view.strides);
    if (has_aligned_runs(view, pointwise_vector)) slots.vector_inputs |= 1U << step.operands[0];
  }
  return slots;
}

// Each thread computes one vector of the output. It lies within one row, unless the rows are `Ragged`.
template <bool Ragged>
__global__ void __launch_bounds__(pointwise_threads)
    vector_pointwise_kernel(const __grid_constant__ PointwiseLoop loop,
                            const __grid_constant__ PointwiseSlots slots) {
  extern __shared__ float4 slot_memory[];
  using Vector = float[pointwise_vector];
  pdl_trigger_and_wait();
  const int64_t index = (int64_t{blockIdx.x} * pointwise_threads + threadIdx.x) * pointwise_vector;
  if (index >= loop.elements) return;

  Vector result = {};
  for (int32_t at = 0; at < loop.steps; ++at) {
    const Instruction& step = loop.program[at];
    const auto half_of_slot = [&](int32_t of, int half) -> float4& {
      return slot_memory[(2 * slots.of_step[of] + half) * pointwise_threads + threadIdx.x];
    };
    const auto fetch = [&](int operand, Vector& to) {
      const int32_t from = step.operands[operand];
      if (loop.program[from].code == Opcode::constant) {
        for (float& element : to) element = float_constant(loop.program[from]);
      } else if (from == at - 1) {
        for (int i = 0; i < pointwise_vector; ++i) to[i] = result[i];
      } else {
        const float4 halves[2] = {half_of_slot(from, 0), half_of_slot(from, 1)};
        memcpy(to, halves, sizeof halves);
      }
    };

    if (step.code == Opcode::constant) continue;
    if (step.code == Opcode::load) {
      const PointwiseLoop::Input& input = loop.inputs[step.operands[0]];
      const int64_t first = loop.offset(input, index);
      if (Ragged) {
#pragma unroll
        for (int i = 0; i < pointwise_vector; ++i)
          result[i] =
              load_float(input.data, step.dtype, loop.offset(input, min(index + i, loop.elements - 1)));
      } else if ((slots.vector_inputs >> step.operands[0] & 1) != 0) {
        load_run(input.data, step.dtype, first, result);
      } else {
        const int64_t stride = input.strides[loop.axes - 1];
        for (int i = 0; i < pointwise_vector; ++i)
          result[i] = load_float(input.data, step.dtype, first + i * stride);
      }
    } else {
      Vector a;
      Vector b = {};
      fetch(0, a);
      if (arity_of(step.code) > 1) fetch(1, b);
      if (step.code == Opcode::select) {
        fetch(2, result);
        for (int i = 0; i < pointwise_vector; ++i) result[i] = a[i] != 0 ? b[i] : result[i];
      } else {
        with_float_function(step.code, step.dtype, [&](const auto& function) {
#pragma unroll
          for (int i = 0; i < pointwise_vector; ++i) result[i] = function(a[i], b[i]);
        });
      }
    }
    if (slots.of_step[at] != PointwiseSlots::none) {
      half_of_slot(at, 0) = {result[0], result[1], result[2], result[3]};
      half_of_slot(at, 1) = {result[4], result[5], result[6], result[7]};
    }
  }
  const DType dtype = loop.program[loop.steps - 1].dtype;
  if constexpr (Ragged) {
    if (index + pointwise_vector > loop.elements) {
#pragma unroll
      for (int i = 0; i < pointwise_vector; ++i) {
        if (index + i < loop.elements) store_float(loop.output, dtype, index + i, result[i]);
      }
      return;
    }
  }
  store_run(loop.output, dtype, index, result);
}

}  // namespace

void pointwise_cuda(const CudaContext& context, const TensorArgs<op::Pointwise>& args) {
  const PointwiseLoop loop(args);
  const PointwiseSlots slots = assign_slots(loop);
  if (!args.op.is_all_float() || slots.count > most_slots)
    return for_each_element(context, loop.elements, loop);
  const bool is_ragged = loop.shape[loop.axes - 1] % pointwise_vector != 0;
  launch_kernel(context, is_ragged ? vector_pointwise_kernel<true> : vector_pointwise_kernel<false>,
                {blocks_for(loop.elements, pointwise_threads * pointwise_vector), pointwise_threads,
                 slots.count * slot_bytes},
                loop, slots);
}

}  // namespace infer_dist::kernels
