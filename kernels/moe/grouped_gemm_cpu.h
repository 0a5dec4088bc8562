#pragma once

#include <functional>
#include <span>

#include "core/ir/type.h"
#include "core/ops/moe.h"
#include "core/program/args.h"
#include "kernels/cpu/cpu_context.h"

namespace infer_dist::kernels {

void expert_linear_cpu(const CpuContext& cpu, const Args<op::ExpertLinear>& args);
int64_t expert_linear_cpu_workspace(const CpuContext& cpu, const op::ExpertLinear::Inputs<TensorType>& in);

// The largest tile that a thread computes at once.
constexpr int64_t expert_task_outputs = 2 * linear_panel_outputs;
constexpr int64_t expert_task_rows = 96;

// A tile of one expert's GEMM: some of its routes (M) by some of its outputs (N). core/ops/moe.h defines
// routes.
struct ExpertTask {
  std::span<const int32_t> routes;
  Range outputs;
  int64_t first_weight_row;

  // Writes the tile to the op's output. Both sums are [routes, outputs], and `up_sums` is null without a
  // gate.
  void store(const CpuContext& cpu, const Args<op::ExpertLinear>& args, const float* sums,
             const float* up_sums) const;
};

// Calls body(task, thread) for every tile, on the pool's threads.
void for_each_expert_task(const CpuContext& cpu, const Args<op::ExpertLinear>& args,
                          const std::function<void(const ExpertTask&, int)>& body);

}  // namespace infer_dist::kernels
