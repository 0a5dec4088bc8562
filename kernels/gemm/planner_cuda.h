#pragma once

#include <map>
#include <tuple>

#include "kernels/gemm/cublas_gemm.h"
#include "kernels/gemm/hopper/launch.h"
#include "kernels/gemm/tuning/bench.h"
#include "kernels/gemm/tuning/cache.h"

namespace infer_dist {

// The ways to run layers of one shape at one row count. Ours is the tiled kernel if there is a tiling,
// and else the streaming or the ordered one. Where cuBLASLt's stands beside a tiling, they give the same
// bits.
struct GemmPlan {
  std::optional<CublasGemm> library;
  int32_t algorithm = 0;
  std::optional<GemmTiling> tiling;
  float lag = 0;  // as in TunedGemm

  // `saved`: the microseconds of other kernels whose work ours would do.
  bool prefers_ours(float saved) const { return !library || (tiling && lag < saved); }
};

using GemmPlans = std::map<int64_t, GemmPlan>;  // by rows

// Chooses kernels by rule where they differ in the order of their sums, and otherwise by timing them. In a
// fixed order and in FP8 ours set the bits, and cuBLASLt runs only where it has just been seen to give the
// same.
class GemmPlanner {
 public:
  // `hopper` is null where that kernel does not run. For `tuning_folder`, see make_cuda_backend.
  GemmPlanner(const CudaContext& context, const HopperGemm* hopper,
              const std::optional<std::filesystem::path>& tuning_folder);

  // For a linear layer's every bucket. Layers of one shape share the result, which lasts as long as this
  // object.
  GemmPlans& plan(const Binding& linear);

 private:
  using Shape = std::tuple<std::string, int64_t>;  // its name, and the stride of x

  // `bench` is made when it is first needed, and kept for fewer rows.
  GemmPlan plan_freely(const FusedGemm& gemm, std::unique_ptr<GemmBench>& bench);
  GemmPlan plan_in_order(const FusedGemm& gemm, std::unique_ptr<GemmBench>& bench);

  GemmBench::Candidate cublas_candidate(CublasGemm& library, int32_t algorithm) const;
  GemmBench::Candidate own_candidate(const FusedGemm& gemm, const std::optional<GemmTiling>& tiling) const;
  TunedGemm measure(const FusedGemm& gemm, CublasGemm& library, GemmBench& bench) const;
  void adopt(const TunedGemm& tuned, GemmPlan& plan) const;

  CudaContext context_;
  const HopperGemm* hopper_;
  Cublas library_;
  std::optional<TuningCache> cache_;
  std::map<Shape, GemmPlans> plans_;
};

}  // namespace infer_dist
