#include "kernels/gemm/linear_cuda.h"

#include <algorithm>
#include <map>

#include "kernels/backends/kernel_table.h"
#include "kernels/float8/float8.h"
#include "kernels/gemm/fused/operands.h"
#include "kernels/gemm/ordered_cuda.h"
#include "kernels/gemm/skinny/launch.h"

namespace infer_dist::kernels {
namespace {

bool is_linear(const Binding& node) { return node.op.is<op::Linear>(); }

// The weights of the next two linear layers, which a GEMM may prefetch into the L2 cache.
std::vector<MatrixView> next_weights(std::span<const Binding> rest_of_group,
                                     std::span<const Binding> later_nodes) {
  std::vector<MatrixView> weights;
  for (const std::span<const Binding> nodes : {rest_of_group, later_nodes}) {
    for (const Binding& node : nodes) {
      if (weights.size() == 2) return weights;
      if (is_linear(node)) weights.push_back(Launch{}.matrix(node.in<op::Linear>().weight));
    }
  }
  return weights;
}

}  // namespace

CudaLinears::CudaLinears(const CudaContext& context,
                         const std::optional<std::filesystem::path>& tuning_folder)
    : context_(context),
      hopper_(context.is_hopper && !context.options.portable_linears ? std::make_unique<HopperGemm>(context)
                                                                     : nullptr),
      planner_(context, hopper_.get(), tuning_folder) {}

GemmPlans& CudaLinears::plan(const Binding& linear, std::span<const Sizes> buckets) {
  const Dim rows = linear.in<op::Linear>().x.rows();
  std::vector<int64_t> row_counts(buckets.size());
  std::ranges::transform(buckets, row_counts.begin(), [&](const Sizes& bucket) { return bucket.of(rows); });
  return planner_.plan(fused_gemm({&linear, 1}, {}), row_counts);
}

CudaFusionSettings CudaLinears::fusion_settings(std::span<const Binding> group,
                                                std::span<const Sizes> buckets) {
  std::map<const Binding*, const GemmPlans*> plans;
  for (const Binding& node : group) {
    if (is_linear(node) && has_gemm_plan(node, hopper_ != nullptr)) plans[&node] = &plan(node, buckets);
  }
  return {hopper_ != nullptr, context_.options.fixed_order,
          [plans](const Binding& linear, int64_t rows, float saved) {
            return plans.at(&linear)->at(rows).prefers_ours(saved);
          }};
}

Kernel CudaLinears::bind(std::span<const Binding> group, Range own, const BindContext& context) {
  const std::span<const Binding> part = group.subspan(own.begin, own.size());
  const Binding& linear = *std::ranges::find_if(part, is_linear);
  if (!has_gemm_plan(linear, hopper_ != nullptr)) return bind_function(scaled_linear_cuda, context_, part);

  return
      [this, nodes = std::vector<Binding>(part.begin(), part.end()), plans = &plan(linear, context.buckets),
       later_weights = next_weights(group.subspan(own.end), context.later_nodes)](const Launch& launch) {
        const FusedGemm gemm = fused_gemm(nodes, launch);
        GemmPlan& chosen = plans->at(gemm.rows);
        if (nodes.size() == 1 && !chosen.prefers_ours(0)) {
          chosen.library->launch(gemm, chosen.algorithm, nodes[0].workspace, context_.stream);
        } else if (chosen.tiling) {
          hopper_->launch(gemm, *chosen.tiling, later_weights);
        } else if (context_.options.fixed_order) {
          launch_ordered_gemm(gemm, context_);
        } else {
          launch_skinny_gemm(gemm, context_);
        }
      };
}

}  // namespace infer_dist::kernels
