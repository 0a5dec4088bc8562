#include "kernels/elementwise/elementwise_cpu.h"

namespace infer_dist {
namespace {

template <typename Combine>
Kernel bind_cpu_pairwise(const Binding& binding, const CpuContext& cpu) {
  return
      [cpu, a = binding.inputs[0], b = binding.inputs[1], output = binding.outputs[0]](const Launch& launch) {
        cpu.for_rows(launch.rows(a), a.columns, [&](int64_t row) {
          std::transform(row_of(a, row), row_of(a, row) + a.columns, row_of(b, row), row_of(output, row),
                         Combine());
        });
      };
}

}  // namespace

Kernel bind_cpu(const op::Add&, const Binding& binding, const CpuContext& cpu) {
  return bind_cpu_pairwise<std::plus<>>(binding, cpu);
}

Kernel bind_cpu(const op::Multiply&, const Binding& binding, const CpuContext& cpu) {
  return bind_cpu_pairwise<std::multiplies<>>(binding, cpu);
}

Kernel bind_cpu(const op::Scale& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      std::transform(row_of(x, row), row_of(x, row) + x.columns, row_of(output, row),
                     [&](float value) { return op.factor * value; });
    });
  };
}

Kernel bind_cpu(const op::SoftCap& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      cpu.instructions->soft_cap(op.cap, row_of(x, row), row_of(output, row), x.columns);
    });
  };
}

Kernel bind_cpu(const op::Activation& op, const Binding& binding, const CpuContext& cpu) {
  return [=, x = binding.inputs[0], output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(x), x.columns, [&](int64_t row) {
      cpu.instructions->activate(op.function, row_of(x, row), nullptr, row_of(output, row), x.columns);
    });
  };
}

Kernel bind_cpu(const op::GatedActivation& op, const Binding& binding, const CpuContext& cpu) {
  return [=, gate = binding.inputs[0], up = binding.inputs[1],
          output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(gate), gate.columns, [&](int64_t row) {
      cpu.instructions->activate(op.activation.function, row_of(gate, row), row_of(up, row),
                                 row_of(output, row), gate.columns);
    });
  };
}

}  // namespace infer_dist
