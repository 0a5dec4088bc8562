#pragma once

#include "kernels/gemm/planner_cuda.h"

namespace infer_dist {

// Linear layers, scaled or not, through our kernels or cuBLASLt's. Their kernels must not outlive this
// object.
class CudaLinears {
 public:
  // For `tuning_folder`, see make_cuda_backend.
  CudaLinears(const CudaContext& context, const std::optional<std::filesystem::path>& tuning_folder);

  Kernel bind(const Binding& binding);
  // Runs as much of a chain as pays in the linear layer's kernel. `parts` run the rest.
  Kernel bind_chain(std::span<const Binding> chain, const std::vector<Kernel>& parts);

 private:
  // The others are scaled products that only kernels/float8 can do.
  bool is_planned(const Binding& linear) const;

  CudaContext context_;
  std::unique_ptr<HopperGemm> hopper_;  // on Hopper
  GemmPlanner planner_;
};

}  // namespace infer_dist
