#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "kernels/gemm/cublas_gemm.h"
#include "kernels/gemm/hopper/launch.h"
#include "kernels/gemm/tuning/bench.h"
#include "kernels/gemm/tuning/cache.h"

namespace infer_dist::kernels {

// How to run GEMMs of one M, N and K. "Ours" is the Hopper kernel if there is a tiling, and otherwise the
// skinny or the ordered one. If a plan has both a tiling and a cuBLASLt algorithm, the two give the same
// bits.
struct GemmPlan {
  std::optional<CublasGemm> library;
  int32_t algorithm = 0;
  std::optional<GemmTiling> tiling;
  float lag = 0;  // the microseconds by which ours was slower than cuBLASLt

  // `saved` is the time, in microseconds, of the other kernels whose work ours would fuse.
  bool prefers_ours(float saved) const { return !library || (tiling && lag < saved); }
};

using GemmPlans = std::map<int64_t, GemmPlan>;  // by row count

// Chooses a GEMM's kernel. Between kernels that sum in different orders, a fixed heuristic decides. Timing
// decides only between kernels that give the same bits, so tuning never changes a result. Under
// --reproducible and in FP8, our kernels define the result, and cuBLASLt runs only where a test at start-up
// has shown that it matches them.
class GemmPlanner {
 public:
  // `hopper` is null unless the Hopper GEMM is in use. For `tuning_folder`, see make_cuda_backend.
  GemmPlanner(const CudaContext& context, const HopperGemm* hopper,
              const std::optional<std::filesystem::path>& tuning_folder);

  // Plans a GEMM without prologue or epilogue for each of these row counts. GEMMs of one shape share the
  // result, which lasts as long as this object.
  GemmPlans& plan(FusedGemm gemm, std::span<const int64_t> row_counts);

 private:
  using Shape =
      std::tuple<std::string, int64_t>;  // the shape's name in the tuning cache, and the stride of x

  // `bench` is allocated at its first use. Row counts are planned from the largest down, so its buffers are
  // large enough for the later row counts.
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

}  // namespace infer_dist::kernels
