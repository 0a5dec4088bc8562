#pragma once

#include "kernels/linear/planner_cuda.h"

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
    Part product;
    Part reader;
    const Binding* next_quantize = nullptr;  // which alone reads the reader
  };

  // `tiled` is null where that kernel does not run, and `plans` for a product that has only its own kernel.
  LinearLink(const Parts& parts, const ProductPlans* plans, const TiledLinears* tiled,
             const CudaContext& context);

  // Both flags say whether a link's Quantize has been done by the link before.
  bool run(const Launch& launch, bool is_quantized) const;

 private:
  void make_x(const Launch& launch, bool is_quantized) const;
  void launch_ours(FusedLinear layer, int64_t rows, const ProductPlan& plan) const;
  float saved_by_reading(int64_t rows) const;

  CudaContext context_;
  const ProductPlans* plans_;
  const TiledLinears* tiled_;
  Operand y_;
  std::vector<Operand> later_weights_;

  // Any of these may be empty.
  Kernel norm_;
  Kernel quantize_;
  Kernel product_;
  Kernel reader_;
  Kernel quantizing_norm_;
  Kernel quantizing_reader_;

  FusedLinear layer_;
  bool takes_reader_ = false;
  // For a single row: with the Quantize if there is one, and with the norm if `takes_norm_`.
  std::optional<FusedLinear> lone_layer_;
  bool takes_norm_ = false;
};

}  // namespace infer_dist
