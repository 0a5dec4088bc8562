#pragma once

#include "kernels/gemm/planner_cuda.h"

namespace infer_dist {

// A linear layer with its neighbours in a chain: before it maybe a norm and a Quantize, and after it maybe a
// reader. For each count of rows it does as much of their work in one kernel as pays.
class LinearLink {
 public:
  struct Part {
    const Binding* binding = nullptr;  // null for one that is absent
    Kernel kernel;
  };

  struct Parts {
    Part norm;
    Part quantize;
    Part linear;
    Part epilogue_op;
    const Binding* next_quantize = nullptr;  // which alone reads the reader
  };

  // `hopper` is null where that kernel does not run, and `plans` for a product that has only its own kernel.
  LinearLink(const Parts& parts, const GemmPlans* plans, const HopperGemm* hopper,
             const CudaContext& context);

  // Both flags say whether a link's Quantize has been done by the link before.
  bool run(const Launch& launch, bool is_quantized) const;

 private:
  void make_x(const Launch& launch, bool is_quantized) const;
  void launch_ours(FusedGemm gemm, int64_t rows, const GemmPlan& plan) const;
  float saved_by_epilogue(int64_t rows) const;

  CudaContext context_;
  const GemmPlans* plans_;
  const HopperGemm* hopper_;
  Operand y_;
  std::vector<Operand> later_weights_;

  // Any of these may be empty.
  Kernel norm_;
  Kernel quantize_;
  Kernel linear_;
  Kernel epilogue_op_;
  Kernel quantizing_norm_;
  Kernel quantizing_epilogue_op_;

  FusedGemm gemm_;
  bool fuses_epilogue_ = false;
  // For a single row: with the Quantize if there is one, and with the norm if `fuses_norm_`.
  std::optional<FusedGemm> gemv_;
  bool fuses_norm_ = false;
};

}  // namespace infer_dist
