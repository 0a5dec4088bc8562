#include "kernels/experts/experts_cpu.h"

namespace infer_dist {
namespace {

// A task takes some outputs of one expert, and gathers that expert's rows a few at a time.
constexpr int64_t expert_task_outputs = 2 * linear_panel_outputs;
constexpr int64_t expert_task_rows = 96;

// A thread's part of the workspace, in floats.
struct ExpertScratch {
  static constexpr int64_t sums = linear_panel_outputs * linear_depth_block;  // after the panel
  static constexpr int64_t up_sums = sums + expert_task_rows * expert_task_outputs;
  static constexpr int64_t x = up_sums + expert_task_rows * expert_task_outputs;

  static int64_t size(int64_t depth) { return x + expert_task_rows * depth; }
};

class CpuExpertLinear {
 public:
  CpuExpertLinear(const op::ExpertLinear& linear, const Binding& binding, const CpuContext& cpu)
      : linear_(linear),
        cpu_(cpu),
        x_(binding.inputs[0]),
        routes_(binding.inputs[1]),
        ends_(binding.inputs[2]),
        weights_(binding.inputs.begin() + 3, binding.inputs.end()),
        output_(binding.outputs[0]),
        workspace_(static_cast<float*>(binding.workspace)) {}

  void operator()(const Launch&) const {
    const int64_t parts = ceil_div(linear_.outputs, expert_task_outputs);
    cpu_.pool->run(ends_.columns * parts, [&](int64_t task, int thread) {
      const int64_t expert = task / parts;
      const int64_t first = task % parts * expert_task_outputs;
      const Range outputs = intersect({first, first + expert_task_outputs}, {0, linear_.outputs});
      const int32_t end = ends_.as<int32_t>()[expert];
      for (int64_t at = expert == 0 ? 0 : ends_.as<int32_t>()[expert - 1]; at < end; at += expert_task_rows) {
        const std::span routes(routes_.as<int32_t>() + at, std::min(expert_task_rows, end - at));
        multiply(expert, routes, outputs, workspace_ + thread * ExpertScratch::size(x_.columns));
      }
    });
  }

 private:
  void multiply(int64_t expert, std::span<const int32_t> routes, Range outputs, float* scratch) const {
    const int64_t routes_of_row = routes_.rows.factor / x_.rows.factor;
    float* const x = scratch + ExpertScratch::x;
    for (int64_t row = 0; row < std::ssize(routes); ++row)
      std::copy_n(row_of(x_, routes[row] / routes_of_row), x_.columns, x + row * x_.columns);

    for (size_t index = 0; index < weights_.size(); ++index) {
      const Operand& weight = weights_[index];
      float* const sums = scratch + (index == 0 ? ExpertScratch::sums : ExpertScratch::up_sums);
      std::fill_n(sums, std::ssize(routes) * outputs.size(), 0.F);
      cpu_.instructions->linear(
          {.x = x,
           .x_stride = x_.columns,
           .weight = row_of<std::byte>(weight, expert * linear_.outputs + outputs.begin),
           .weight_stride = weight.stride,
           .weight_dtype = weight.dtype,
           .sums = sums,
           .sums_stride = outputs.size(),
           .rows = std::ssize(routes),
           .outputs = outputs.size(),
           .depth = x_.columns,
           .panel = scratch});
    }

    for (int64_t row = 0; row < std::ssize(routes); ++row) {
      const float* own = scratch + row * outputs.size();
      float* const to = row_of(output_, routes[row]) + outputs.begin;
      if (weights_.size() == 1) {
        std::copy_n(own + ExpertScratch::sums, outputs.size(), to);
      } else {
        cpu_.instructions->activate(linear_.activation.function, own + ExpertScratch::sums,
                                    own + ExpertScratch::up_sums, to, outputs.size());
      }
    }
  }

  op::ExpertLinear linear_;
  CpuContext cpu_;
  Operand x_;
  Operand routes_;
  Operand ends_;
  std::vector<Operand> weights_;
  Operand output_;
  float* workspace_;
};

}  // namespace

int64_t cpu_expert_workspace(const MatrixType& x, const CpuContext& cpu) {
  return cpu.pool->threads() * ExpertScratch::size(x.columns) * int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::ExpertLinear& linear, const Binding& binding, const CpuContext& cpu) {
  return CpuExpertLinear(linear, binding, cpu);
}

}  // namespace infer_dist
