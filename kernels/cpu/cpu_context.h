#pragma once

#include <algorithm>

#include "core/program/backend.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/thread_pool.h"

namespace infer_dist {

// What the CPU backend lends to its kernels, which must not outlive it.
struct CpuContext {
  ThreadPool* pool;
  const InstructionSet* instructions;
  KernelOptions options;

  // Calls body(row) for each row, on several threads when the rows have enough elements to repay that.
  template <typename Body>
  void for_rows(int64_t rows, int64_t width, const Body& body) const {
    constexpr int64_t task_elements = 16384;
    const int64_t tasks = std::min(rows, 1 + rows * width / task_elements);
    pool->run(tasks, [&](int64_t task, int) {
      const Range part = even_part(rows, tasks, task);
      for (int64_t row = part.begin; row < part.end; ++row) body(row);
    });
  }
};

template <typename T = float>
T* row_of(const Operand& operand, int64_t row) {
  return reinterpret_cast<T*>(operand.as<std::byte>() + row * operand.stride * size_of(operand.dtype));
}

// Null when the node lacks that optional input.
inline const float* optional_vector(const Binding& binding, size_t input) {
  return input < binding.inputs.size() ? binding.inputs[input].as<float>() : nullptr;
}

}  // namespace infer_dist
