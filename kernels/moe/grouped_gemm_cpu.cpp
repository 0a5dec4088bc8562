#include "kernels/moe/grouped_gemm_cpu.h"

#include <algorithm>

#include "kernels/float8/float8.h"

namespace infer_dist::kernels {
namespace {

// Offsets into a thread's part of the workspace, in floats. It begins with the panel of widened weights.
struct ExpertScratch {
  static constexpr int64_t sums = linear_panel_outputs * linear_depth_block;
  static constexpr int64_t up_sums = sums + expert_task_rows * expert_task_outputs;
  static constexpr int64_t x = up_sums + expert_task_rows * expert_task_outputs;

  static int64_t size(int64_t depth) { return x + expert_task_rows * depth; }
};

}  // namespace

void ExpertTask::store(const CpuContext& cpu, const Args<op::ExpertLinear>& args, const float* sums,
                       const float* up_sums) const {
  for (int64_t row = 0; row < std::ssize(routes); ++row) {
    const int64_t first = row * outputs.size();
    float* const to = args.out.y.row(routes[row]) + outputs.begin;
    if (up_sums == nullptr) {
      std::copy_n(sums + first, outputs.size(), to);
    } else {
      cpu.instructions->activate(args.op.function, sums + first, up_sums + first, to, outputs.size());
    }
  }
}

void for_each_expert_task(const CpuContext& cpu, const Args<op::ExpertLinear>& args,
                          const std::function<void(const ExpertTask&, int)>& body) {
  const int32_t* ends = args.in.ends.as<int32_t>();
  const int64_t parts = ceil_div(args.op.outputs, expert_task_outputs);
  cpu.pool->run(args.in.ends.columns * parts, [&](int64_t task, int thread) {
    const int64_t expert = task / parts;
    const int64_t first = task % parts * expert_task_outputs;
    const Range outputs = intersect({first, first + expert_task_outputs}, {0, args.op.outputs});
    for (int64_t at = expert == 0 ? 0 : ends[expert - 1]; at < ends[expert]; at += expert_task_rows) {
      const std::span some(args.in.routes.as<int32_t>() + at, std::min(expert_task_rows, ends[expert] - at));
      body({some, outputs, expert * args.op.outputs + first}, thread);
    }
  });
}

int64_t expert_linear_cpu_workspace(const CpuContext& cpu, const op::ExpertLinear::Inputs<TensorType>& in) {
  if (in.x_scales) return scaled_cpu_workspace(cpu, in.x.columns());
  return cpu.pool->threads() * ExpertScratch::size(in.x.columns()) * int64_t{sizeof(float)};
}

void expert_linear_cpu(const CpuContext& cpu, const Args<op::ExpertLinear>& args) {
  const auto& in = args.in;
  if (in.x_scales) return scaled_expert_linear_cpu(cpu, args);
  const int64_t depth = in.x.columns;
  const int64_t routes_per_row = in.routes.rows / in.x.rows;
  for_each_expert_task(cpu, args, [&](const ExpertTask& task, int thread) {
    float* const scratch = static_cast<float*>(args.workspace) + thread * ExpertScratch::size(depth);
    const int64_t rows = std::ssize(task.routes);
    float* const x = scratch + ExpertScratch::x;
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(in.x.row(task.routes[row] / routes_per_row), depth, x + row * depth);
    const auto multiply = [&](const MatrixView& weight, float* sums) {
      std::fill_n(sums, rows * task.outputs.size(), 0.F);
      cpu.instructions->linear({.x = x,
                                .x_stride = depth,
                                .weight = weight.row<std::byte>(task.first_weight_row),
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
    task.store(cpu, args, multiply(in.weight, scratch + ExpertScratch::sums),
               in.up ? multiply(in.up, scratch + ExpertScratch::up_sums) : nullptr);
  });
}

}  // namespace infer_dist::kernels
