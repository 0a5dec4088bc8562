#include "kernels/moe/moe_cpu.h"

namespace infer_dist {
namespace {

// A thread's part of the workspace, in floats.
struct ExpertScratch {
  static constexpr int64_t sums = linear_panel_outputs * linear_depth_block;  // after the panel
  static constexpr int64_t up_sums = sums + expert_task_rows * expert_task_outputs;
  static constexpr int64_t x = up_sums + expert_task_rows * expert_task_outputs;

  static int64_t size(int64_t depth) { return x + expert_task_rows * depth; }
};

}  // namespace

void ExpertTask::store(const CpuContext& cpu, const op::ExpertLinear& linear, const float* sums,
                       const float* up_sums, const Operand& output) const {
  for (int64_t row = 0; row < std::ssize(routes); ++row) {
    const int64_t first = row * outputs.size();
    float* const to = row_of(output, routes[row]) + outputs.begin;
    if (up_sums == nullptr) {
      std::copy_n(sums + first, outputs.size(), to);
    } else {
      cpu.instructions->activate(linear.activation.function, sums + first, up_sums + first, to,
                                 outputs.size());
    }
  }
}

void for_each_expert_task(const CpuContext& cpu, const op::ExpertLinear& linear, const Operand& routes,
                          const Operand& ends, const std::function<void(const ExpertTask&, int)>& body) {
  const int64_t parts = ceil_div(linear.outputs, expert_task_outputs);
  cpu.pool->run(ends.columns * parts, [&](int64_t task, int thread) {
    const int64_t expert = task / parts;
    const int64_t first = task % parts * expert_task_outputs;
    const Range outputs = intersect({first, first + expert_task_outputs}, {0, linear.outputs});
    const int32_t end = ends.as<int32_t>()[expert];
    for (int64_t at = expert == 0 ? 0 : ends.as<int32_t>()[expert - 1]; at < end; at += expert_task_rows) {
      const std::span some(routes.as<int32_t>() + at, std::min(expert_task_rows, end - at));
      body({some, outputs, expert * linear.outputs + first}, thread);
    }
  });
}

int64_t cpu_expert_workspace(const MatrixType& x, const CpuContext& cpu) {
  return cpu.pool->threads() * ExpertScratch::size(x.columns) * int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::ExpertLinear& linear, const Binding& binding, const CpuContext& cpu) {
  return [cpu, linear, in = binding.inputs, output = binding.outputs[0],
          workspace = static_cast<float*>(binding.workspace)](const Launch&) {
    const int64_t depth = in[0].columns;
    const int64_t routes_per_row = in[1].rows.factor / in[0].rows.factor;
    for_each_expert_task(cpu, linear, in[1], in[2], [&](const ExpertTask& task, int thread) {
      float* const scratch = workspace + thread * ExpertScratch::size(depth);
      const int64_t rows = std::ssize(task.routes);
      float* const x = scratch + ExpertScratch::x;
      for (int64_t row = 0; row < rows; ++row)
        std::copy_n(row_of(in[0], task.routes[row] / routes_per_row), depth, x + row * depth);
      const auto multiply = [&](const Operand& weight, float* sums) {
        std::fill_n(sums, rows * task.outputs.size(), 0.F);
        cpu.instructions->linear({.x = x,
                                  .x_stride = depth,
                                  .weight = row_of<std::byte>(weight, task.first_weight_row),
                                  .weight_stride = weight.stride,
                                  .weight_dtype = weight.dtype,
                                  .sums = sums,
                                  .sums_stride = task.outputs.size(),
                                  .rows = rows,
                                  .outputs = task.outputs.size(),
                                  .depth = depth,
                                  .panel = scratch});
        return sums;
      };
      task.store(cpu, linear, multiply(in[3], scratch + ExpertScratch::sums),
                 in.size() > 4 ? multiply(in[4], scratch + ExpertScratch::up_sums) : nullptr, output);
    });
  };
}

}  // namespace infer_dist
