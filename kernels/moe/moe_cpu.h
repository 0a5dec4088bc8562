#pragma once

#include "kernels/cpu/cpu_context.h"

namespace infer_dist {

Kernel bind_cpu(const op::Route&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::GroupRoutes&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::ExpertLinear&, const Binding&, const CpuContext&);
Kernel bind_cpu(const op::SumExperts&, const Binding&, const CpuContext&);

int64_t cpu_expert_workspace(const MatrixType& x, const CpuContext& cpu);

constexpr int64_t expert_task_outputs = 2 * linear_panel_outputs;
constexpr int64_t expert_task_rows = 96;

// At most so many of one expert's outputs and routes.
struct ExpertTask {
  std::span<const int32_t> routes;
  Range outputs;
  int64_t first_weight_row;

  // The sums are [routes, outputs]. Those of `up` may be null.
  void store(const CpuContext& cpu, const op::ExpertLinear& linear, const float* sums, const float* up_sums,
             const Operand& output) const;
};

// Calls body(task, thread) on the pool's threads.
void for_each_expert_task(const CpuContext& cpu, const op::ExpertLinear& linear, const Operand& routes,
                          const Operand& ends, const std::function<void(const ExpertTask&, int)>& body);

}  // namespace infer_dist
