#pragma once

#include "core/program/backend.h"
#include "kernels/backends/cuda_fusion.h"
#include "kernels/gemm/planner_cuda.h"

namespace infer_dist::kernels {

// Binds linear layers to our GEMMs or to cuBLASLt. The kernels must not outlive this object.
class CudaLinears {
 public:
  // For `tuning_folder`, see make_cuda_backend.
  CudaLinears(const CudaContext& context, const std::optional<std::filesystem::path>& tuning_folder);

  // Has GemmPlanner choose the kernels of each Linear in a fusion group, which may mean timing them, and
  // returns the outcome for choose_cuda_kernels. The result points into `group`.
  CudaFusionSettings fusion_settings(std::span<const Binding> group, std::span<const Sizes> buckets);

  // Binds the nodes `own` of a group: a Linear alone, or one that was chosen as a KernelChoice::Kind::gemm.
  Kernel bind(std::span<const Binding> group, Range own, const BindContext& context);

 private:
  GemmPlans& plan(const Binding& linear, std::span<const Sizes> buckets);

  CudaContext context_;
  std::unique_ptr<HopperGemm> hopper_;  // null unless the Hopper GEMM is in use
  GemmPlanner planner_;
};

}  // namespace infer_dist::kernels
