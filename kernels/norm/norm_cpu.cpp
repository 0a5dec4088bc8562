#include "kernels/norm/norm_cpu.h"

namespace infer_dist {

Kernel bind_cpu(const op::Norm& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], weight = binding.inputs[1].as<float>(),
          bias = optional_vector(binding, 2), output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      cpu.instructions->norm({row_of(x, row), weight, bias, row_of(output, row), x.columns, op});
    });
  };
}

Kernel bind_cpu(const op::AddNorm& op, const Binding& binding, const CpuContext& cpu) {
  return [=, a = binding.inputs[0], b = binding.inputs[1], weight = binding.inputs[2].as<float>(),
          bias = optional_vector(binding, 3), sums = binding.outputs[0],
          output = binding.outputs[1]](const Launch& launch) {
    cpu.for_rows(launch.rows(a), a.columns, [&](int64_t row) {
      float* sum = row_of(sums, row);
      std::transform(row_of(a, row), row_of(a, row) + a.columns, row_of(b, row), sum, std::plus<>());
      cpu.instructions->norm({sum, weight, bias, row_of(output, row), a.columns, op.norm});
    });
  };
}

Kernel bind_cpu(const op::GroupedNorm& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], weight = binding.inputs[1],
          output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      for (int64_t first = 0; first < x.columns; first += weight.columns) {
        cpu.instructions->norm({.x = row_of(x, row) + first,
                                .weight = weight.as<float>(),
                                .bias = nullptr,
                                .output = row_of(output, row) + first,
                                .width = weight.columns,
                                .norm = {.epsilon = op.epsilon},
                                .weight_offset = op.weight_offset});
      }
    });
  };
}

}  // namespace infer_dist
