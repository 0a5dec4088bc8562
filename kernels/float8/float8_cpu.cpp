#include "kernels/float8/float8_cpu.h"

#include <array>

#include "core/base/float_formats.h"
#include "kernels/moe/moe_cpu.h"

namespace infer_dist {
namespace {

// An e4m3 matrix and its scales.
struct ScaledOperand {
  Operand elements;
  Operand scales;
};

// A thread's product of up to expert_task_rows rows with up to expert_task_outputs outputs, in its part of
// the workspace.
class ScaledTask {
 public:
  static constexpr int64_t most_sums = expert_task_rows * expert_task_outputs;
  static constexpr int64_t panel_floats = linear_panel_outputs * linear_depth_block;

  static int64_t floats(int64_t width) { return panel_floats + 3 * most_sums + expert_task_rows * width; }

  ScaledTask(const CpuContext& cpu, const ScaledOperand& x, void* workspace, int thread)
      : cpu_(cpu), x_(x), panel_(static_cast<float*>(workspace) + thread * floats(x.elements.columns)) {}

  void add_row(int64_t row) {
    static const auto widened = [] {
      std::array<float, 256> table{};
      for (size_t bits = 0; bits < table.size(); ++bits) table[bits] = widen_float8_e4m3(bits);
      return table;
    }();
    const uint8_t* elements = row_of<uint8_t>(x_.elements, row);
    std::transform(elements, elements + width(), wide_rows() + count_ * width(),
                   [](uint8_t bits) { return widened[bits]; });
    rows_[count_++] = row;
  }

  // Gives [rows, outputs], in the first or the second of two places.
  const float* multiply(const ScaledOperand& weight, Range outputs, int place = 0) const {
    float* const block_sums = panel_ + panel_floats;
    float* const sums = block_sums + (1 + place) * most_sums;
    const int64_t block = width() / x_.scales.columns;
    std::fill_n(sums, count_ * outputs.size(), 0.F);
    std::array<float, expert_task_outputs> weight_scales{};
    for (int64_t index = 0; index < x_.scales.columns; ++index) {
      std::fill_n(block_sums, count_ * outputs.size(), 0.F);
      cpu_.instructions->linear({.x = wide_rows() + index * block,
                                 .x_stride = width(),
                                 .weight = row_of<uint8_t>(weight.elements, outputs.begin) + index * block,
                                 .weight_stride = weight.elements.stride,
                                 .weight_dtype = DType::float8_e4m3,
                                 .sums = block_sums,
                                 .sums_stride = outputs.size(),
                                 .rows = count_,
                                 .outputs = outputs.size(),
                                 .depth = block,
                                 .panel = panel_});
      for (int64_t i = 0; i < outputs.size(); ++i)
        weight_scales[i] = row_of(weight.scales, outputs.begin + i)[index];
      for (int64_t row = 0; row < count_; ++row) {
        const float x_scale = row_of(x_.scales, rows_[row])[index];
        for (int64_t i = 0; i < outputs.size(); ++i)
          sums[row * outputs.size() + i] +=
              block_sums[row * outputs.size() + i] * (x_scale * weight_scales[i]);
      }
    }
    return sums;
  }

 private:
  int64_t width() const { return x_.elements.columns; }
  float* wide_rows() const { return panel_ + panel_floats + 3 * most_sums; }

  const CpuContext& cpu_;
  const ScaledOperand& x_;
  float* panel_;
  std::array<int64_t, expert_task_rows> rows_{};
  int64_t count_ = 0;
};

}  // namespace

int64_t cpu_scaled_workspace(const MatrixType& x, const CpuContext& cpu) {
  return cpu.pool->threads() * ScaledTask::floats(x.columns) * int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::Quantize& layout, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], elements = binding.outputs[0],
          scales = binding.outputs[1]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      auto* const narrow = row_of<uint8_t>(elements, row);
      std::fill_n(narrow, layout.width, 0);
      for (int64_t index = 0; index < layout.blocks(); ++index) {
        const int64_t first = index * layout.block - layout.first_column;
        const Range own = intersect({first, first + layout.block}, {0, x.columns});
        const float* values = row_of(x, row) + own.begin;
        const float scale = row_of(scales, row)[index] =
            float8_scale(largest_magnitude_bits(values, own.size()));
        quantize_elements(values, scale, narrow + layout.first_column + own.begin, own.size());
      }
    });
  };
}

Kernel bind_cpu(const op::ScaledLinear&, const Binding& binding, const CpuContext& cpu) {
  const std::vector<Operand>& in = binding.inputs;
  return [cpu, x = ScaledOperand{in[0], in[2]}, weight = ScaledOperand{in[1], in[3]},
          bias = optional_vector(binding, 4), output = binding.outputs[0],
          workspace = binding.workspace](const Launch& launch) {
    const int64_t all_rows = launch.rows(output);
    const int64_t parts = ceil_div(output.columns, expert_task_outputs);
    cpu.pool->run(ceil_div(all_rows, expert_task_rows) * parts, [&](int64_t index, int thread) {
      const int64_t first_row = index / parts * expert_task_rows;
      const int64_t first = index % parts * expert_task_outputs;
      const Range rows = intersect({first_row, first_row + expert_task_rows}, {0, all_rows});
      const Range outputs = intersect({first, first + expert_task_outputs}, {0, output.columns});
      ScaledTask task(cpu, x, workspace, thread);
      for (int64_t row = rows.begin; row < rows.end; ++row) task.add_row(row);
      const float* sums = task.multiply(weight, outputs);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t column = outputs.begin; column < outputs.end; ++column)
          row_of(output, row)[column] = *sums++ + (bias != nullptr ? bias[column] : 0);
      }
    });
  };
}

Kernel bind_cpu(const op::ScaledExpertLinear& scaled, const Binding& binding, const CpuContext& cpu) {
  return [cpu, linear = scaled.linear, in = binding.inputs, output = binding.outputs[0],
          workspace = binding.workspace](const Launch&) {
    const ScaledOperand x{in[0], in[3]};
    const int64_t routes_per_row = in[1].rows.factor / in[0].rows.factor;
    for_each_expert_task(cpu, linear, in[1], in[2], [&](const ExpertTask& work, int thread) {
      ScaledTask task(cpu, x, workspace, thread);
      for (const int32_t route : work.routes) task.add_row(route / routes_per_row);
      const Range rows{work.first_weight_row, work.first_weight_row + work.outputs.size()};
      const float* sums = task.multiply({in[4], in[5]}, rows);
      work.store(cpu, linear, sums, in.size() > 6 ? task.multiply({in[6], in[7]}, rows, 1) : nullptr, output);
    });
  };
}

}  // namespace infer_dist
