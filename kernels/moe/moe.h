#pragma once

#include "core/ops/moe.h"
#include "core/ops/step_data.h"
#include "core/ops/symbols.h"
#include "core/program/args.h"

namespace infer_dist::kernels {

struct CpuContext;
struct CudaContext;

// The device address of the number of rows that are not padding. That is the step's token count, or its logit
// row count if the MoE comes after the last attention.
inline const int32_t* real_row_count(const Args<op::Route>& args) {
  const StepCounts* counts = args.in.counts.as<StepCounts>();
  return args.in.logits.row_symbol == symbol::tokens ? &counts->tokens : &counts->logit_rows;
}

void route_cpu(const CpuContext& cpu, const Args<op::Route>& args);
void group_routes_cpu(const CpuContext& cpu, const Args<op::GroupRoutes>& args);
void sum_experts_cpu(const CpuContext& cpu, const Args<op::SumExperts>& args);

void route_cuda(const CudaContext& context, const Args<op::Route>& args);
void group_routes_cuda(const CudaContext& context, const Args<op::GroupRoutes>& args);
// The grouped GEMM for any GPU. Hopper has a faster one, in hopper/launch.h.
void expert_linear_cuda(const CudaContext& context, const Args<op::ExpertLinear>& args);
void sum_experts_cuda(const CudaContext& context, const Args<op::SumExperts>& args);

// Routing takes a warp for each row, so one block can do both Route and GroupRoutes for up to this many rows.
constexpr int64_t max_rows_routed_in_one_block = 32;
void route_and_group_cuda(const CudaContext& context, const Args<op::Route>& route,
                          const Args<op::GroupRoutes>& group);

// `moe_gemv_cuda` runs a whole 16-bit MoE for one row, with a top-k of at most this. It writes only the
// outputs of `gate_up` and `sum`.
constexpr int max_gemv_routes = 8;
void moe_gemv_cuda(const CudaContext& context, const Args<op::Route>& route,
                   const Args<op::GroupRoutes>& group, const Args<op::ExpertLinear>& gate_up,
                   const Args<op::ExpertLinear>& down, const Args<op::SumExperts>& sum);

}  // namespace infer_dist::kernels
