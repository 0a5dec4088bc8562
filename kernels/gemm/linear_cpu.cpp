#include <algorithm>

#include "kernels/cpu/cpu_context.h"
#include "kernels/float8/float8.h"
#include "kernels/gemm/linear.h"

namespace infer_dist::kernels {
namespace {

constexpr int64_t panel_floats = linear_panel_outputs * linear_depth_block;

// How a GEMM is cut into tasks for the threads. Each task takes a range of M (rows) and a range of N, in
// whole groups of output columns.
struct LinearTasks {
  int64_t group;  // outputs in a group
  int64_t groups;
  int64_t output_parts;
  int64_t row_parts;
};

LinearTasks cut_linear(int64_t rows, int64_t outputs, int64_t depth, int64_t threads) {
  constexpr int64_t least_products = 32768;  // multiply-adds; a smaller task is mostly overhead
  constexpr int64_t tasks_per_thread = 4;    // several, so that a slow thread delays the others little
  constexpr int64_t most_rows = 256;         // so that a task's K block of x stays in the L2 cache
  const bool streamed = rows <= linear_streamed_rows;
  const int64_t wanted = std::min(threads * tasks_per_thread, 1 + rows * outputs * depth / least_products);
  const int64_t group = streamed ? widest_vector : linear_panel_outputs;
  const int64_t groups = ceil_div(outputs, group);
  if (streamed) return {group, groups, std::min(groups, wanted), 1};
  const int64_t to_fill_threads = std::min(ceil_div(wanted, groups), ceil_div(rows, linear_streamed_rows));
  return {group, groups, groups, std::max(ceil_div(rows, most_rows), to_fill_threads)};
}

}  // namespace

int64_t linear_cpu_workspace(const CpuContext& cpu, const op::Linear::Inputs<TensorType>& in) {
  if (in.x_scales) return scaled_cpu_workspace(cpu, in.x.columns());
  return cpu.pool->threads() * panel_floats * int64_t{sizeof(float)};
}

void linear_cpu(const CpuContext& cpu, const Args<op::Linear>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  if (y.columns == 0) return;
  if (in.x_scales) return scaled_linear_cpu(cpu, args);
  const LinearTasks tasks = cut_linear(y.rows, y.columns, in.x.columns, cpu.pool->threads());
  cpu.pool->run(tasks.row_parts * tasks.output_parts, [&](int64_t task, int thread) {
    const Range rows = even_part(y.rows, tasks.row_parts, task / tasks.output_parts);
    const Range groups = even_part(tasks.groups, tasks.output_parts, task % tasks.output_parts);
    const Range outputs = intersect({groups.begin * tasks.group, groups.end * tasks.group}, {0, y.columns});
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* sums = y.row(row) + outputs.begin;
      if (in.bias) {
        std::copy_n(in.bias.as<float>() + outputs.begin, outputs.size(), sums);
      } else {
        std::fill_n(sums, outputs.size(), 0.F);
      }
    }
    cpu.instructions->linear({.x = in.x.row(rows.begin),
                              .x_stride = in.x.stride,
                              .weight = in.weight.row<std::byte>(outputs.begin),
                              .weight_stride = in.weight.stride,
                              .weight_dtype = in.weight.dtype,
                              .sums = y.row(rows.begin) + outputs.begin,
                              .sums_stride = y.stride,
                              .rows = rows.size(),
                              .outputs = outputs.size(),
                              .depth = in.x.columns,
                              .panel = static_cast<float*>(args.workspace) + thread * panel_floats});
  });
}

}  // namespace infer_dist::kernels
