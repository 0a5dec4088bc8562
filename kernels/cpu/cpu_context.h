#pragma once

#include <algorithm>

#include "core/base/range.h"
#include "core/program/kernel_options.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/thread_pool.h"

namespace infer_dist::kernels {

// The threads and SIMD loops that the CPU backend gives its kernels. The kernels must not outlive the
// backend.
struct CpuContext {
  ThreadPool* pool;
  const InstructionSet* instructions;
  KernelOptions options;

  // Calls body(row) for each row. It uses several threads only if there are enough elements to repay waking
  // them.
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

}  // namespace infer_dist::kernels
