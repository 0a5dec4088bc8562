#include <cmath>

#include "kernels/rope/long_context.h"
#include "kernels/rope/rope_cpu.h"

namespace infer_dist {

Kernel bind_cpu(const op::RotaryTable& op, const Binding& binding, const CpuContext& cpu) {
  return [=, positions = binding.inputs[0].as<int32_t>(), short_set = binding.inputs[1].as<float>(),
          long_set = binding.inputs.back().as<float>(), table = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(table), table.columns, [&](int64_t token) {
      const float* frequencies =
          has_long_context(launch.step, static_cast<int32_t>(token)) ? long_set : short_set;
      float* cos_sin = row_of(table, token);
      for (int64_t pair = 0; pair < table.columns / 2; ++pair) {
        const float angle = static_cast<float>(positions[token]) * frequencies[pair];
        cos_sin[2 * pair] = op.magnitude * std::cos(angle);
        cos_sin[2 * pair + 1] = op.magnitude * std::sin(angle);
      }
    });
  };
}

Kernel bind_cpu(const op::RotateByTable& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], table = binding.inputs[1],
          output = binding.outputs[0]](const Launch& launch) {
    const int64_t pairs = table.columns / 2;
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t token) {
      const float* cos_sin = row_of(table, token);
      for (int64_t head = 0; head < x.columns; head += op.head_size) {
        const float* from = row_of(x, token) + head;
        float* to = row_of(output, token) + head;
        for (int64_t i = 0; i < pairs; ++i) {
          to[i] = from[i] * cos_sin[2 * i] - from[pairs + i] * cos_sin[2 * i + 1];
          to[pairs + i] = from[pairs + i] * cos_sin[2 * i] + from[i] * cos_sin[2 * i + 1];
        }
        std::copy(from + 2 * pairs, from + op.head_size, to + 2 * pairs);
      }
    });
  };
}

}  // namespace infer_dist
