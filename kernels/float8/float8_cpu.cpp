#include <algorithm>
#include <array>

#include "core/base/float_formats.h"
#include "kernels/float8/float8.h"
#include "kernels/moe/grouped_gemm_cpu.h"

namespace infer_dist::kernels {
namespace {

// An e4m3 matrix and its scales.
struct ScaledView {
  MatrixView elements;
  MatrixView scales;
};

// One tile of an FP8 GEMM, of up to expert_task_rows by expert_task_outputs. It works in its thread's part of
// the workspace: the panel of widened weights, three tiles of sums, and the widened rows of x.
class ScaledTask {
 public:
  static constexpr int64_t most_sums = expert_task_rows * expert_task_outputs;
  static constexpr int64_t panel_floats = linear_panel_outputs * linear_depth_block;

  static int64_t floats(int64_t width) { return panel_floats + 3 * most_sums + expert_task_rows * width; }

  ScaledTask(const CpuContext& cpu, const ScaledView& x, void* workspace, int thread)
      : cpu_(cpu), x_(x), panel_(static_cast<float*>(workspace) + thread * floats(x.elements.columns)) {}

  void add_row(int64_t row) {
    static const auto widened = [] {
      std::array<float, 256> table{};
      for (size_t bits = 0; bits < table.size(); ++bits) table[bits] = widen_float8_e4m3(bits);
      return table;
    }();
    const uint8_t* elements = x_.elements.row<uint8_t>(row);
    std::transform(elements, elements + width(), wide_rows() + count_ * width(),
                   [](uint8_t bits) { return widened[bits]; });
    rows_[count_++] = row;
  }

  // Returns the sums as [rows, outputs]. `place` selects one of two buffers for them, so that the gate and
  // the up projection can both be kept.
  const float* multiply(const ScaledView& weight, Range outputs, int place = 0) const {
    float* const block_sums = panel_ + panel_floats;
    float* const sums = block_sums + (1 + place) * most_sums;
    const int64_t block = width() / x_.scales.columns;
    std::fill_n(sums, count_ * outputs.size(), 0.F);
    std::array<float, expert_task_outputs> weight_scales{};
    for (int64_t index = 0; index < x_.scales.columns; ++index) {
      std::fill_n(block_sums, count_ * outputs.size(), 0.F);
      cpu_.instructions->linear({.x = wide_rows() + index * block,
                                 .x_stride = width(),
                                 .weight = weight.elements.row<uint8_t>(outputs.begin) + index * block,
                                 .weight_stride = weight.elements.stride,
                                 .weight_dtype = DType::float8_e4m3,
                                 .sums = block_sums,
                                 .sums_stride = outputs.size(),
                                 .rows = count_,
                                 .outputs = outputs.size(),
                                 .depth = block,
                                 .panel = panel_});
      for (int64_t i = 0; i < outputs.size(); ++i)
        weight_scales[i] = weight.scales.row(outputs.begin + i)[index];
      for (int64_t row = 0; row < count_; ++row) {
        const float x_scale = x_.scales.row(rows_[row])[index];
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
  const ScaledView& x_;
  float* panel_;
  std::array<int64_t, expert_task_rows> rows_{};
  int64_t count_ = 0;
};

}  // namespace

int64_t scaled_cpu_workspace(const CpuContext& cpu, int64_t width) {
  return cpu.pool->threads() * ScaledTask::floats(width) * int64_t{sizeof(float)};
}

void quantize_cpu(const CpuContext& cpu, const Args<op::Quantize>& args) {
  const op::Quantize& layout = args.op;
  const MatrixView& x = args.in.x;
  cpu.for_rows(x.rows, x.columns, [&](int64_t row) {
    auto* const narrow = args.out.elements.row<uint8_t>(row);
    std::fill_n(narrow, layout.width, 0);
    for (int64_t index = 0; index < layout.groups(); ++index) {
      const int64_t first = index * layout.group - layout.first_column;
      const Range own = intersect({first, first + layout.group}, {0, x.columns});
      const float* values = x.row(row) + own.begin;
      const float scale = args.out.scales.row(row)[index] =
          float8_scale(largest_magnitude_bits(values, own.size()));
      quantize_elements(values, scale, narrow + layout.first_column + own.begin, own.size());
    }
  });
}

void scaled_linear_cpu(const CpuContext& cpu, const Args<op::Linear>& args) {
  const ScaledView x{args.in.x, args.in.x_scales};
  const ScaledView weight{args.in.weight, args.in.weight_scales};
  const float* bias = args.in.bias.as<float>();
  const MatrixView& y = args.out.y;
  const int64_t parts = ceil_div(y.columns, expert_task_outputs);
  cpu.pool->run(ceil_div(y.rows, expert_task_rows) * parts, [&](int64_t index, int thread) {
    const int64_t first_row = index / parts * expert_task_rows;
    const int64_t first = index % parts * expert_task_outputs;
    const Range rows = intersect({first_row, first_row + expert_task_rows}, {0, y.rows});
    const Range outputs = intersect({first, first + expert_task_outputs}, {0, y.columns});
    ScaledTask task(cpu, x, args.workspace, thread);
    for (int64_t row = rows.begin; row < rows.end; ++row) task.add_row(row);
    const float* sums = task.multiply(weight, outputs);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = outputs.begin; column < outputs.end; ++column)
        y.row(row)[column] = *sums++ + (bias != nullptr ? bias[column] : 0);
    }
  });
}

void scaled_expert_linear_cpu(const CpuContext& cpu, const Args<op::ExpertLinear>& args) {
  const auto& in = args.in;
  const ScaledView x{in.x, in.x_scales};
  const int64_t routes_per_row = in.routes.rows / in.x.rows;
  for_each_expert_task(cpu, args, [&](const ExpertTask& work, int thread) {
    ScaledTask task(cpu, x, args.workspace, thread);
    for (const int32_t route : work.routes) task.add_row(route / routes_per_row);
    const Range rows{work.first_weight_row, work.first_weight_row + work.outputs.size()};
    const float* sums = task.multiply({in.weight, in.weight_scales}, rows);
    work.store(cpu, args, sums, in.up ? task.multiply({in.up, in.up_scales}, rows, 1) : nullptr);
  });
}

}  // namespace infer_dist::kernels
