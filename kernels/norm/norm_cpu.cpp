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

}  // namespace infer_dist
