#include "kernels/gemm/linear_cpu.h"

namespace infer_dist {
namespace {

constexpr int64_t panel_floats = linear_panel_outputs * linear_depth_block;

// A task takes some rows and some groups of outputs.
struct LinearTasks {
  int64_t group;  // outputs
  int64_t groups;
  int64_t output_parts;
  int64_t row_parts;
};

LinearTasks cut_linear(int64_t rows, int64_t outputs, int64_t depth, int64_t threads) {
  constexpr int64_t least_products = 32768;  // a smaller task costs more to hand over than to do
  constexpr int64_t tasks_per_thread = 4;    // so that a thread that lags holds up little
  constexpr int64_t most_rows = 256;         // whose piece of x stays in the second-level cache
  const bool streamed = rows <= linear_streamed_rows;
  const int64_t wanted = std::min(threads * tasks_per_thread, 1 + rows * outputs * depth / least_products);
  const int64_t group = streamed ? widest_vector : linear_panel_outputs;
  const int64_t groups = ceil_div(outputs, group);
  if (streamed) return {group, groups, std::min(groups, wanted), 1};
  const int64_t to_fill_threads = std::min(ceil_div(wanted, groups), ceil_div(rows, linear_streamed_rows));
  return {group, groups, groups, std::max(ceil_div(rows, most_rows), to_fill_threads)};
}

}  // namespace

int64_t cpu_linear_workspace(const CpuContext& cpu) {
  return cpu.pool->threads() * panel_floats * int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::Linear&, const Binding& binding, const CpuContext& cpu) {
  return
      [cpu, x = binding.inputs[0], weight = binding.inputs[1], bias = optional_vector(binding, 2),
       output = binding.outputs[0], panels = static_cast<float*>(binding.workspace)](const Launch& launch) {
        if (output.columns == 0) return;
        const int64_t all_rows = launch.rows(x);
        const LinearTasks tasks = cut_linear(all_rows, output.columns, x.columns, cpu.pool->threads());
        cpu.pool->run(tasks.row_parts * tasks.output_parts, [&](int64_t task, int thread) {
          const Range rows = even_part(all_rows, tasks.row_parts, task / tasks.output_parts);
          const Range groups = even_part(tasks.groups, tasks.output_parts, task % tasks.output_parts);
          const Range outputs =
              intersect({groups.begin * tasks.group, groups.end * tasks.group}, {0, output.columns});
          for (int64_t row = rows.begin; row < rows.end; ++row) {
            float* sums = row_of(output, row) + outputs.begin;
            if (bias != nullptr) {
              std::copy_n(bias + outputs.begin, outputs.size(), sums);
            } else {
              std::fill_n(sums, outputs.size(), 0.F);
            }
          }
          cpu.instructions->linear({.x = row_of(x, rows.begin),
                                    .x_stride = x.stride,
                                    .weight = row_of<std::byte>(weight, outputs.begin),
                                    .weight_stride = weight.stride,
                                    .weight_dtype = weight.dtype,
                                    .sums = row_of(output, rows.begin) + outputs.begin,
                                    .sums_stride = output.stride,
                                    .rows = rows.size(),
                                    .outputs = outputs.size(),
                                    .depth = x.columns,
                                    .panel = panels + thread * panel_floats});
        });
      };
}

}  // namespace infer_dist
